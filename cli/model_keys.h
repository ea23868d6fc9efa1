// The keys of a Hugging Face config, as one tensor-parallel rank sees them.
#pragma once

#include <absl/strings/str_cat.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>

#include "cli/input.h"

namespace kvproof::cli {

// Engines serve a float32 checkpoint in 16 bits too.
inline constexpr int64_t kActivationBytes = 2;
// So that no product of three sizes overflows.
inline constexpr int32_t kLargestSize = 1 << 18;

// All of it throws InputError.
class ModelKeys : public Object {
 public:
  // Families spell one size in several ways. The first that is set counts.
  using Spellings = std::initializer_list<const char*>;

  ModelKeys(const Field& field, int64_t ranks) : Object(field), ranks_(ranks) {}

  // Zero, false and an empty list count as absent.
  std::optional<Field> find_set(Spellings keys) {
    for (const char* key : keys) {
      if (std::optional<Field> found = find(key); found && found->is_set()) return found;
    }
    return {};
  }
  Field get_set(Spellings keys) {
    const std::optional<Field> found = find_set(keys);
    return found ? *found : get(*keys.begin());
  }
  int64_t size(Spellings keys) { return get_set(keys).int32(1, kLargestSize); }
  std::string type() { return find("model_type") ? get("model_type").text() : ""; }

  int64_t share(const Field& field, int64_t times = 1) const {
    const int64_t all = field.int32(1, kLargestSize) * times;
    if (all % ranks_ != 0)
      field.fail(absl::StrCat("--tensor-parallel-size ", ranks_, " does not divide ", all));
    return all / ranks_;
  }
  // With more ranks than there are of them, each rank has a copy of one.
  int64_t share_or_copy(const Field& field) const {
    return ranks_ % field.int32(1, kLargestSize) == 0 ? 1 : share(field);
  }

 private:
  int64_t ranks_;
};

}  // namespace kvproof::cli
