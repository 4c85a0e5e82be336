// The bulk parts of two formats that TypeScript otherwise writes: a directory's leaves, and a pack's index.
#pragma once

#include <vector>

#include "format/bytes.h"

namespace varve {

// A leaf's length in bytes, and the totals of all that is in and below it.
struct Leaf {
  uint64_t length = 0;
  uint64_t entries = 0;
  uint64_t files = 0;
  uint64_t bytes = 0;
};

// Sorts encoded entries by name, of two with one name keeping the later, and writes the leaves that
// src/layers/pages.ts would make of them, end to end. Returns none if a name or a total is over its limit.
std::vector<Leaf> writeLeaves(Memory into, Bytes entries);

// Writes the rows of a pack's index, as src/layers/packs/pack.ts describes them. `counts` has a u32 for each frame,
// and `hashes` those of all their objects.
void writeIndexRows(Memory into, Bytes hashes, Bytes counts);

}  // namespace varve
