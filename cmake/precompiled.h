// The headers that most layers spend their time parsing. Each source still includes what it uses.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/status.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <filesystem>
#include <fstream>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <numeric>
#include <optional>
#include <random>
#include <ranges>
#include <set>
#include <span>
#include <sstream>
#include <string>
#include <variant>
#include <vector>

static_assert(std::is_copy_constructible_v<nlohmann::json>, "instantiates the class here, once");

// Clang also keeps the function templates that this instantiates. GCC would instantiate them again
// in every source.
#ifdef __clang__
inline std::string kvproof_instantiate_json(const std::string& text) {
  nlohmann::json value = nlohmann::json::parse(text);
  value["counts"] = value.at(text).get<std::map<std::string, int64_t>>();
  value.push_back({{"text", text}, {"size", text.size()}, {"number", 1}, {"real", 1.0}});
  return value == nlohmann::json::array() ? value.get<std::string>() : value.dump();
}
#endif
