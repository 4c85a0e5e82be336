#pragma once

#include "system/files.h"

namespace varve {

// The stat of a /proc link's target, or nullopt on failure. It uses cached attributes, since a file server may
// hang.
std::optional<Stat> statTarget(const std::string& link);

}  // namespace varve
