// Reads what numpy.savez and numpy.savez_compressed write, as far as it is whole numbers or words.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "properties/engine/dump.h"

namespace kvproof::cli {

// Both throw InputError. The second reads one array of such a file.
std::map<std::string, contracts::Numbers> read_npz_file(const std::string& file);
contracts::Numbers read_npy(const std::string& name, std::string_view bytes);

}  // namespace kvproof::cli
