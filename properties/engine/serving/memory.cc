#include "properties/engine/serving/memory.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstring>

#include "base/words.h"
#include "properties/search/errors.h"

namespace kvproof::engines {
namespace {

constexpr uint32_t kNumberBits = 24;
constexpr uint32_t kStampMark = 0xC5;

uint32_t word_at(const std::byte* place) {
  uint32_t word = 0;
  std::memcpy(&word, place, kWordBytes);
  return word;
}

void fill(const Grid& grid, std::byte* cell, uint32_t word) {
  for (const auto [offset_bytes, size_bytes] : grid.runs) {
    std::byte* run = cell + offset_bytes;
    std::memcpy(run, &word, kWordBytes);
    for (int64_t done = kWordBytes; done < size_bytes; done *= 2) {
      std::memcpy(run + done, run, std::min(done, size_bytes - done));
    }
  }
}

bool is_filled_with(const Grid& grid, const std::byte* cell, uint32_t word) {
  return std::ranges::all_of(grid.runs, [&](const Grid::Run& run) {
    const std::byte* first = cell + run.offset_bytes;
    return word_at(first) == word &&
           std::memcmp(first, first + kWordBytes, run.size_bytes - kWordBytes) == 0;
  });
}

}  // namespace

void Memory::write(const Grid& grid, std::byte* cell, const Write& write) {
  if (writes_.size() >> kNumberBits != 0) {
    throw search::Undecided("a history writes more cells than can be told apart");
  }
  fill(grid, cell, kStampMark << kNumberBits | static_cast<uint32_t>(writes_.size()));
  writes_.push_back(write);
}

void Memory::zero(const Grid& grid, std::byte* cell) { fill(grid, cell, 0); }

bool Memory::is_zero(const Grid& grid, const std::byte* cell) {
  return is_filled_with(grid, cell, 0);
}

const Write* Memory::write_at(const std::byte* word) const {
  const uint32_t number = word_at(word) ^ (kStampMark << kNumberBits);
  return number < writes_.size() ? &writes_[number] : nullptr;
}

bool Memory::holds(const Grid& grid, const std::byte* cell, const Content& content) const {
  const Write* write = write_at(cell);
  if (write == nullptr || write->content != content) return false;
  return is_filled_with(grid, cell, word_at(cell));
}

std::string Memory::words(const Write& write) const {
  const Layer& layer = layers[write.content.layer];
  return absl::StrCat(
      layer.policy.is_state && layer.recent_tokens == 0 ? "the state after position " : "position ",
      write.content.position, ", written by ",
      write.request < 0 ? "a padded row" : absl::StrCat("r", write.request), " in step ",
      write.step);
}

std::string Memory::describe(const Grid& grid, const std::byte* cell,
                             const Content& expected) const {
  const std::byte* wrong = cell;
  const Write* found = write_at(cell);
  const bool begins_right = found != nullptr && found->content == expected;
  for (const auto [offset_bytes, size_bytes] :
       begins_right ? grid.runs : std::vector<Grid::Run>()) {
    for (int64_t at = 0; at + kWordBytes <= size_bytes && wrong == cell; at += kWordBytes) {
      if (word_at(cell + offset_bytes + at) != word_at(cell)) wrong = cell + offset_bytes + at;
    }
  }
  const std::string where = begins_right ? absl::StrCat("from byte ", wrong - cell, " on, ") : "";
  found = write_at(wrong);
  if (found == nullptr) {
    return where + (word_at(wrong) == 0 ? "zeros: never written, or zeroed since"
                                        : "bytes that no layer wrote there");
  }
  if (found->content.layer != expected.layer) {
    return absl::StrCat(where, "layer ", properties::quoted(layers[found->content.layer].name),
                        ": ", words(*found));
  }
  return absl::StrCat(where, words(*found),
                      found->content.position == expected.position ? ", after other tokens" : "");
}

}  // namespace kvproof::engines
