// Reads what numpy.savez and numpy.savez_compressed write, as far as it is whole numbers.
#pragma once

#include <map>
#include <string>

#include "contracts/dump.h"

namespace kvproof::cli {

// Throws InputError.
std::map<std::string, contracts::Numbers> read_npz_file(const std::string& file);

}  // namespace kvproof::cli
