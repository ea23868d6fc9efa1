#include "properties/kernel/judge.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>
#include <unordered_map>
#include <utility>

#include "base/words.h"
#include "properties/kernel/elements.h"

namespace kvproof::contracts {
namespace {

using absl::StrCat;

// The index of the element that holds this byte, if the view has one.
std::optional<Shape> index_in(const View& view, int64_t offset) {
  if (offset < view.offset || view.elements() == 0) return {};
  int64_t rest = (offset - view.offset) / size_of(view.dtype);
  std::vector<size_t> axes(view.shape.size());
  std::iota(axes.begin(), axes.end(), size_t{0});
  std::ranges::sort(axes, std::greater(), [&](size_t axis) { return view.strides[axis]; });
  Shape index(axes.size());
  for (const size_t axis : axes) {
    if (view.shape[axis] == 1) continue;
    index[axis] = rest / view.strides[axis];
    rest %= view.strides[axis];
    if (index[axis] >= view.shape[axis]) return {};
  }
  return rest == 0 ? std::optional(index) : std::nullopt;
}

// A sum may be taken in another order when its rows are.
bool is_echoed(Dtype dtype, const uint8_t* first, const uint8_t* second) {
  if (std::memcmp(first, second, size_of(dtype)) == 0) return true;
  if (is_integer(dtype) || size_of(dtype) == 1) return false;
  const double a = load(dtype, first);
  const double b = load(dtype, second);
  const double tolerance = dtype == Dtype::kFloat32 ? 0x1p-12 : 0x1p-6;
  return (std::isnan(a) && std::isnan(b)) ||
         std::abs(a - b) <= tolerance * (std::min(std::abs(a), std::abs(b)) + 0.125);
}

template <class Int>
void sort_as(uint8_t* bytes, int64_t count) {
  std::vector<Int> numbers(count / sizeof(Int));
  std::memcpy(numbers.data(), bytes, count);
  std::ranges::sort(numbers);
  std::memcpy(bytes, numbers.data(), count);
}

struct Mismatch {
  std::string words;
  std::string view;
  Byte byte;
};

class MemoryJudge {
 public:
  MemoryJudge(const Case& expected, size_t index, std::vector<Bytes> found)
      : case_(expected),
        index_(index),
        memory_(expected.memories[index]),
        whole_(*std::ranges::find(expected.views, index, &View::memory)),
        found_(std::move(found)) {}

  void compare_echoes(const FirstCall& first, Mismatch& wrong) {
    if (first.call == nullptr || memory_.echoes.empty()) return;
    const Memory& earlier = first.call->memories[index_];
    std::unordered_map<uint64_t, int64_t> offsets;
    for (const Echo& echo : earlier.echoes) offsets[echo.key] = echo.offset;
    for (const auto [key, offset, bytes] : memory_.echoes) {
      const uint8_t* then = earlier.among(first.segments[index_], offsets.at(key));
      const uint8_t* now = found(offset);
      if (std::memcmp(then, now, bytes) == 0) continue;
      for (int64_t at = 0; at < bytes && wrong.words.empty(); at += size_of(whole_.dtype)) {
        if (is_echoed(whole_.dtype, then + at, now + at)) continue;
        const auto text = [&](const uint8_t* element) {
          const bool is_old = holds_what_it_held(element, offset + at, whole_.dtype);
          return StrCat(element_text(whole_.dtype, element), is_old ? ", not written" : "");
        };
        wrong = {properties::mismatch(place(offset + at), text(then + at) + " (the first call)",
                                      text(now + at)),
                 whole_.name,
                 {index_, offset + at}};
      }
    }
  }

  // Keeps the first of each: an output that is wrong, and a change to anything else.
  void compare(Mismatch& wrong, Mismatch& stray) {
    for (const auto [offset, bytes] : memory_.free) excuse(offset, bytes);
    for (const Echo& echo : memory_.echoes) excuse(echo.offset, echo.bytes);
    for (const auto [offset, bytes] : memory_.unordered) {
      (whole_.dtype == Dtype::kInt32 ? sort_as<int32_t> : sort_as<int64_t>)(found(offset), bytes);
    }
    for (const auto [offset, dtype, least, most] : memory_.leeways) {
      const double value = load(dtype, found(offset));
      if (!(least <= value && value <= most) && wrong.words.empty()) {
        wrong =
            mismatch(offset, dtype, least == most ? "" : StrCat(" (", least, " to ", most, ")"));
      }
      excuse(offset, size_of(dtype));
    }
    const int64_t size = size_of(whole_.dtype);
    for (size_t number = 0; number < found_.size(); ++number) {
      const Segment& segment = memory_.segments[number];
      if (segment.after == found_[number]) continue;
      for (int64_t at = 0; at < std::ssize(segment.after); at += size) {
        if (std::memcmp(&segment.after[at], &found_[number][at], size) == 0) continue;
        Mismatch& first = is_output(segment.offset + at) ? wrong : stray;
        if (first.words.empty()) first = mismatch(segment.offset + at, whole_.dtype, "");
      }
    }
  }

 private:
  uint8_t* found(int64_t offset) {
    const int64_t number = memory_.segment_at(offset);
    return &found_[number][offset - memory_.segments[number].offset];
  }

  void excuse(int64_t offset, int64_t bytes) {
    std::memcpy(found(offset), side(&Segment::after, offset), bytes);
  }

  std::string blame(int64_t offset) {
    const auto blamer = case_.blames.find(whole_.name);
    const std::optional<Shape> index = index_in(whole_, offset);
    return blamer != case_.blames.end() && index ? blamer->second(case_, *index, found(offset))
                                                 : "";
  }

  const uint8_t* side(Bytes Segment::* which, int64_t offset) const {
    const Segment& segment = memory_.segments[memory_.segment_at(offset)];
    return &(segment.*which)[offset - segment.offset];
  }

  bool holds_what_it_held(const uint8_t* bytes, int64_t offset, Dtype dtype) const {
    return std::memcmp(bytes, side(&Segment::before, offset), size_of(dtype)) == 0;
  }

  bool is_output(int64_t offset) const {
    if (whole_.role == Role::kOutput) return index_in(whole_, offset).has_value();
    return !holds_what_it_held(side(&Segment::after, offset), offset, whole_.dtype);
  }

  std::string place(int64_t offset) const {
    for (const View& view : case_.views | std::views::reverse) {
      const std::optional<Shape> index =
          view.memory == index_ ? index_in(view, offset) : std::nullopt;
      if (!index) continue;
      const auto meaning = case_.meanings.find(view.name);
      return StrCat(view.name, "[", absl::StrJoin(*index, ", "), "]",
                    meaning == case_.meanings.end() ? "" : StrCat(": ", meaning->second(*index)));
    }
    const int64_t element = (offset - whole_.offset) / size_of(whole_.dtype);
    const int64_t row = whole_.strides[0] == 0 ? 0 : element / whole_.strides[0];
    return element >= 0 && row < whole_.shape[0] - 1
               ? StrCat("the stride padding after ", whole_.name, "[", row, "]")
               : StrCat("outside ", whole_.name, ", at element ", element, " from its start");
  }

  Mismatch mismatch(int64_t offset, Dtype dtype, const std::string& range) {
    const auto text = [&](const uint8_t* bytes, const char* if_unchanged) {
      return StrCat(element_text(dtype, bytes),
                    holds_what_it_held(bytes, offset, dtype) ? if_unchanged : "");
    };
    return {properties::mismatch(place(offset),
                                 text(side(&Segment::after, offset), ", unchanged") + range,
                                 text(found(offset), ", as before the call")) +
                blame(offset),
            whole_.name,
            {index_, offset}};
  }

  const Case& case_;
  size_t index_;
  const Memory& memory_;
  const View& whole_;
  std::vector<Bytes> found_;
};

}  // namespace

bool FirstCall::has_written() const {
  for (const View& view : call->views) {
    if (!view.is_pool) continue;
    const Memory& memory = call->memories[view.memory];
    for (const Echo& echo : memory.echoes) {
      const uint8_t* before = memory.before(echo.offset);
      const uint8_t* after = memory.among(segments[view.memory], echo.offset);
      for (int64_t at = 0; at < echo.bytes; at += size_of(view.dtype)) {
        const double value = load(view.dtype, after + at);
        if (!std::isnan(value) && value != load(view.dtype, before + at)) return true;
      }
    }
  }
  return false;
}

std::optional<search::Failure> judge(const Case& expected, Observation observation,
                                     const FirstCall& first, const WriterOf& writer_of) {
  std::optional<search::Failure> failure = std::move(observation.trouble);
  Mismatch wrong;
  Mismatch stray;
  for (size_t index = 0; index < observation.segments.size(); ++index) {
    const View& whole = *std::ranges::find(expected.views, index, &View::memory);
    if (whole.is_optional && !observation.asked.contains(whole.name)) continue;
    MemoryJudge one(expected, index, std::move(observation.segments[index]));
    one.compare_echoes(first, wrong);
    one.compare(wrong, stray);
  }
  for (const Mismatch* one : {&wrong, &stray}) {
    if (one->words.empty()) continue;
    const std::string writer = writer_of ? writer_of(one->byte) : "";
    const std::string words = writer.empty() ? one->words : StrCat(one->words, "\n", writer);
    if (failure) {
      failure->detail += "\nand " + words;
    } else {
      failure = {
          .rule = one == &wrong ? expected.rule : "KERNEL-2", .detail = words, .place = one->view};
    }
  }
  if (!failure) return observation.hazard;
  if (!expected.variation.empty()) failure->detail += "\n" + expected.variation;
  if (const std::optional<search::Failure>& hazard = observation.hazard) {
    absl::StrAppend(&failure->detail, "\nthe kernel breaks ", hazard->rule, ": ", hazard->detail);
  }
  return failure;
}

}  // namespace kvproof::contracts
