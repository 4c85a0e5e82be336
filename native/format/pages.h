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

// Sorts encoded entries by name, and writes, end to end, the leaves that src/layers/pages.ts would make of them. If
// two entries have the same name, the later one wins. Returns no leaves if a name or a total is over its limit.
std::vector<Leaf> writeLeaves(Memory into, Bytes entries);

// Writes the rows of a pack's index, as src/layers/packs/pack.ts describes them. `counts` has each frame's number
// of objects as a u32, and `hashes` has the hashes of all objects in order.
void writeIndexRows(Memory into, Bytes hashes, Bytes counts);

}  // namespace varve
