// The values of a running program. Every lane is 64 bits: an ideal integer modulo 2^64, the bits of
// a float, or an address. Beside it is a tag, which says where it came from.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace kvproof::ttir::running {

// A number for each lane. Only the first lanes are kept, and the rest go on from the last of those
// in a straight line. So a splat or a range costs one lane, and a wide block whose mask ends early
// costs only the lanes before that.
class Column {
 public:
  // What a loop should hold, since a store to a lane may alias the column's own fields.
  struct Reader {
    const int64_t* kept;
    int64_t last;
    uint64_t slope;

    int64_t operator[](int64_t lane) const {
      return lane < last ? kept[lane] : static_cast<int64_t>(kept[last] + slope * (lane - last));
    }
  };

  Column() = default;
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;

  void give_room(int64_t* room) { room_ = room; }

  int64_t kept() const { return reader_.last + 1; }
  int64_t slope() const { return static_cast<int64_t>(reader_.slope); }
  // After so many of its `lanes`, the last one only repeats.
  int64_t varying(int64_t lanes) const { return slope() == 0 ? std::min(kept(), lanes) : lanes; }
  bool is_uniform() const { return kept() == 1 && slope() == 0; }
  bool is_all(int64_t number) const { return is_uniform() && one_ == number; }
  Reader reader() const { return reader_; }
  int64_t operator[](int64_t lane) const { return reader_[lane]; }

  void set_all(int64_t number) { *write(1) = number; }
  // Where to put the first `count` lanes.
  int64_t* write(int64_t count, uint64_t slope = 0) {
    int64_t* lanes = count == 1 ? &one_ : room_;
    reader_ = {lanes, count - 1, slope};
    return lanes;
  }
  // The same, but with the present contents there. No later lane may differ from the last of them.
  int64_t* edit(int64_t count) {
    const Reader before = reader_;
    int64_t* lanes = write(count);
    for (int64_t lane = before.last; lane < count; ++lane) lanes[lane] = before[lane];
    return lanes;
  }

  void copy(const Column& from, int64_t lanes) {
    const int64_t count = std::min(from.kept(), lanes);
    if (count == 1) {
      *write(1, lanes == 1 ? 0 : from.reader_.slope) = from.reader_.kept[0];
    } else {
      std::copy_n(from.room_, count, write(count, from.reader_.slope));
    }
  }
  // Lane i becomes lane source(i) of `from`.
  void take(const Column& from, int64_t count, const auto& source) {
    if (from.is_uniform()) return set_all(from.one_);
    const Reader in = from.reader();
    int64_t* out = write(count);
    for (int64_t lane = 0; lane < count; ++lane) out[lane] = in[source(lane)];
  }
  // Of this column's `lanes`, lane target(i) becomes lane i of `from`.
  void put(int64_t lanes, const Column& from, int64_t count, const auto& target) {
    if (from.is_uniform() && is_all(from.one_)) return;
    const Reader in = from.reader();
    int64_t* out = edit(lanes);
    for (int64_t lane = 0; lane < count; ++lane) out[target(lane)] = in[lane];
  }

 private:
  int64_t one_ = 0;
  Reader reader_{&one_, 0, 0};
  int64_t* room_ = nullptr;
};

// Which views an address may name: see Memory. Zero is none.
using Origin = uint32_t;

// Most integers, and all floats, have the tag whose bits are zero.
struct Tag {
  Origin origin = 0;
  // One more than a place in the machine's list of overflows, or zero.
  uint32_t overflow : 31 = 0;
  // Whether the overflow has been read. Until then it may still cancel.
  uint32_t is_wrap : 1 = 0;

  static Tag of(int64_t bits) { return std::bit_cast<Tag>(bits); }
  int64_t bits() const { return std::bit_cast<int64_t>(*this); }
};

struct Register {
  Column values;
  Column tags;

  void copy(const Register& from, int64_t count) {
    values.copy(from.values, count);
    tags.copy(from.tags, count);
  }
  void take(const Register& from, int64_t count, const auto& source) {
    values.take(from.values, count, source);
    tags.take(from.tags, count, source);
  }
  void put(int64_t lanes, const Register& from, int64_t count, const auto& target) {
    values.put(lanes, from.values, count, target);
    tags.put(lanes, from.tags, count, target);
  }
};

using RegisterId = int32_t;

}  // namespace kvproof::ttir::running
