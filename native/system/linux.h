#pragma once

#include "system/files.h"

namespace varve {

// What a link in /proc leads to, without asking a server that may not answer. Empty if that cannot be had.
std::optional<Stat> statTarget(const std::string& link);

}  // namespace varve
