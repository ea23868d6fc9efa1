// The pooled indexer: entries of `entry_tokens` tokens, and the ring that holds an open entry's.
#pragma once

#include <cstdint>

#include "kernels/copy.h"
#include "kernels/entry_formulas.h"
#include "kernels/kv.h"
#include "kernels/lanes.h"
#include "kernels/numerics.h"
#include "kernels/views.h"

namespace kvproof::kernels {

// Keys and gates, each [tokens, 128]. The gates are without the bias.
using RawTokens = Both<Span<const Bf16>>;

// For each token that has a slot, makes the entry that the token closes: pools, transforms,
// quantizes and writes it. Then stores each row's last tokens in its ring, after prefill and decode
// alike. With one token per entry it only quantizes the key, and needs no gates, bias or ring.
//
// The first items write the rings, `kRowItems` items for each row. If a row completes an entry from
// its ring, the ring must be read before it is overwritten. So one item then makes that entry and
// writes the whole ring. The remaining items make the entries that lie wholly in the batch.
struct WriteEntries {
  static constexpr int32_t kRowItems = 4;
  static constexpr int32_t kTokens = 4;  // How many tokens of an entry are fetched at once.

  TensorView cache;
  PageLayout page_layout = PageLayout::kLinear;
  Fp8Format format = Fp8Format::kE4m3fn;
  float limit = 0;  // Of the scaled values; at most the format's largest.
  int32_t entry_tokens = 1;
  BatchView batch;
  Span<const Slot> slots;  // [tokens]
  RawTokens inputs;
  Span<const float> bias;  // [entry_tokens, 128]
  TensorView ring;
  Span<const Slot> ring_slots;  // [tokens]
  ErrorWord errors;

  KVPROOF_HOST_DEVICE int32_t ring_items() const {
    return ring_item_count(narrow(batch.table_rows.size), kRowItems, entry_tokens);
  }
  KVPROOF_HOST_DEVICE int32_t item_tokens() const {
    return item_token_count(slots.size, batch.table_rows.size, entry_tokens);
  }
  int64_t items() const { return entry_item_count(slots.size, ring_items(), item_tokens()); }

  // Two channels of a key or a gate.
  struct alignas(4) Pair {
    Bf16 halves[2];
  };

  // The warp's 128 values. Each lane has consecutive channels.
  template <class Warp>
  struct Channels {
    static constexpr int32_t kPerLane = kEntryChannels / Warp::kLanes;
    typename Warp::template PerLane<float> own[kPerLane];

    // Calls `body(value, channel)`.
    template <class Body>
    KVPROOF_DEVICE void each(Warp& warp, Body body) {
      warp.each_lane([&](int32_t lane) {
        KVPROOF_UNROLL
        for (int32_t i = 0; i < kPerLane; ++i) body(own[i][lane], lane_channel(lane, kPerLane, i));
      });
    }
    KVPROOF_DEVICE float& operator[](uint32_t channel) {
      return own[channel % kPerLane][channel / kPerLane];
    }
  };

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    if (item < ring_items()) {
      const GridSpotOf<int64_t> work = grid_spot(item, widen(kRowItems));
      const int32_t row = narrow(work.row);
      const int32_t part = narrow(work.column);
      const int32_t token = straddler(warp, row);
      if (token < 0) return write_ring(warp, row, part, kRowItems);
      if (part > 0) return;
      if (token < slots.size) write_entry<true>(warp, token);
      return write_ring(warp, row, 0, 1);
    }
    const RangeOf<int32_t> own = tokens_of_item(item, ring_items(), item_tokens());
    for (int32_t begin = own.first; begin < own.end; begin += Warp::kLanes) {
      uint64_t has_slot = warp.ballot([&](int32_t lane) {
        const int32_t at = element_at(begin, lane);
        return at < own.end && at < slots.size && closes_whole_entry(warp, at);
      });
      for (; has_slot != 0; has_slot = without_first_lane(has_slot)) {
        write_entry<false>(warp, element_at(begin, first_lane<Warp>(has_slot)));
      }
    }
  }

  // Whether the token has a slot, and all of its entry is in the batch.
  template <class Warp>
  KVPROOF_DEVICE bool closes_whole_entry(Warp& warp, int32_t token) const {
    const bool has_slot = load(warp, slots, token).value >= 0;
    if (entry_tokens == 1) return has_slot;
    const Member<Position> last = batch.find(warp, token);
    const bool closes = !last.is_padding() && closes_entry(last.index, entry_tokens);
    if (has_slot && !closes) errors.report(warp, last.row, last.index.value);
    return has_slot && closes && has_whole_entry(last.before, entry_tokens);
  }

  // The row's token that closes an entry begun before this step, or -1.
  template <class Warp>
  KVPROOF_DEVICE int32_t straddler(Warp& warp, int32_t row) const {
    const Position first = load(warp, batch.firsts, row);
    const int32_t token = straddling_token(batch.elements(warp, row), first, entry_tokens);
    return token >= 0 && load(warp, batch.table_rows, row) >= 0 ? token : -1;
  }

  template <bool kStraddles, class Warp>
  KVPROOF_DEVICE void write_entry(Warp& warp, int32_t token) const {
    const Spot spot = cache.find(warp, load(warp, slots, token), errors, token);
    if (!spot.exists()) return;
    Channels<Warp> entry;
    if (entry_tokens == 1) {
      const auto key = warp.read(inputs.first.slice(input_channel(token, 0), kEntryChannels));
      entry.each(warp, [&](float& value, int32_t channel) { value = to_float(key[channel]); });
    } else {
      const Member<Position> last = kStraddles ? batch.find(warp, token) : Member<Position>{};
      const Spot tail =
          kStraddles ? ring.find(warp, load(warp, ring_slots, token), errors, token) : Spot{};
      if (kStraddles && !tail.exists()) return errors.report(warp, last.row, last.index.value);
      const auto raw = [&](int32_t half, int32_t back) {
        if (!kStraddles || is_in_batch(back, last.before)) {
          return as<const Pair>(inputs[half].slice(input_channel(token, back), kEntryChannels));
        }
        const int32_t rows = ring.layout.page_rows;
        const int32_t row = ring_row_back(last.index, back, rows);
        return as<const Pair>(ring.slice(tail.page, ring_byte(rows, half, row), kRingRowBytes));
      };
      // An entry of the usual size is fetched in one go, so it needs no running sums.
      !kStraddles&& entry_tokens == kTokens ? pool<kTokens>(warp, entry, raw)
                                            : pool<0>(warp, entry, raw);
      transform(warp, entry);
    }
    quantize(warp, entry, spot);
  }

  // A running softmax, over a few tokens at a time whose loads are all under way together.
  // `raw(half, back)` is the key (half 0) or gate (half 1) of the token `back` before the last.
  template <int32_t kCount, class Warp, class Raw>
  KVPROOF_DEVICE void pool(Warp& warp, Channels<Warp>& mean, Raw raw) const {
    const int32_t count = kCount > 0 ? kCount : entry_tokens;
    const auto biases = warp.read(bias.slice(0, grid_size<int64_t>(count, kEntryChannels)));
    Channels<Warp> peak;
    Channels<Warp> weights;
    for (int32_t first = 0; first < count; first += kTokens) {
      Channels<Warp> keys[kTokens];
      Channels<Warp> scores[kTokens];
      KVPROOF_UNROLL
      for (int32_t at = 0; at < kTokens; ++at) {
        // Past the entry's end, the last token is read again. That value is ignored later.
        const int32_t back = tokens_back(count, first, at);
        const auto key = warp.read(raw(0, back));
        const auto gate = warp.read(raw(1, back));
        warp.each_lane([&](int32_t lane) {
          constexpr int32_t kPerLane = Channels<Warp>::kPerLane;
          KVPROOF_UNROLL
          for (int32_t i = 0; i < kPerLane; ++i) {
            const auto [pair, half] = lane_pair(lane, kPerLane, i);
            const Pair key_pair = key[pair];
            const Pair gate_pair = gate[pair];
            keys[at].own[i][lane] = to_float(key_pair.halves[half]);
            scores[at].own[i][lane] = to_float(gate_pair.halves[half]) +
                                      biases[lane_bias(count, back, lane, kPerLane, i)];
          }
        });
      }
      mean.each(warp, [&](float& sum, int32_t channel) {
        float highest = first == 0 ? -INFINITY : peak[channel];
        for (auto& score : scores) highest = larger_float(highest, score[channel]);
        const float fade = first == 0 ? 0 : quick_exp(peak[channel] - highest);
        float total = first == 0 ? 0 : fade * weights[channel];
        sum = first == 0 ? 0 : fade * sum;
        KVPROOF_UNROLL
        for (int32_t at = 0; at < kTokens; ++at) {
          const float weight =
              element_at(first, at) < count ? quick_exp(scores[at][channel] - highest) : 0;
          sum += weight * keys[at][channel];
          total += weight;
        }
        peak[channel] = highest;
        weights[channel] = total;
      });
    }
    mean.each(warp, [&](float& sum, int32_t channel) {
      sum = to_float(to_bf16(quick_ratio(sum, weights[channel])));
    });
  }

  template <class Warp>
  KVPROOF_DEVICE void write_ring(Warp& warp, int32_t row, int32_t part, int32_t parts) const {
    constexpr int32_t kWords = kRingRowBytes / 4;
    const int32_t rows = ring.layout.page_rows;
    const RangeOf<int32_t> own = batch.elements(warp, row);
    const int32_t first = first_for_ring(own, rows, part);
    if (load(warp, batch.table_rows, row) < 0) return;
    for (int32_t token = first; token < own.end && token < ring_slots.size; token += parts) {
      const Spot spot = ring.find(warp, load(warp, ring_slots, token), errors, token);
      if (!spot.exists()) continue;
      const auto from = [&](int32_t half) {
        return warp.read(
            as<const uint32_t>(inputs[half].slice(input_channel(token, 0), kEntryChannels)));
      };
      const auto to = [&](int32_t half) {
        return warp.write(
            as<uint32_t>(ring.slice(spot.page, ring_byte(rows, half, spot.row), kRingRowBytes)));
      };
      const Both<decltype(from(0))> sources{from(0), from(1)};
      const Both<decltype(to(0))> destinations{to(0), to(1)};
      warp.template stream<2>(
          kWords, [&](int32_t at) { return Both<uint32_t>{sources.first[at], sources.second[at]}; },
          [&](int32_t at, Both<uint32_t> words) {
            destinations.first[at] = words.first;
            destinations.second[at] = words.second;
          });
    }
  }

  // Walsh-Hadamard butterflies: the short ones within a lane, the rest between lanes.
  template <class Warp>
  KVPROOF_DEVICE static void transform(Warp& warp, Channels<Warp>& entry) {
    constexpr int32_t kPerLane = Channels<Warp>::kPerLane;
    KVPROOF_UNROLL
    for (int32_t distance = 1; distance < kPerLane; distance *= 2) {
      entry.each(warp, [&](float& lower, int32_t channel) {
        if ((channel & distance) != 0) return;
        float& upper = entry[channel + distance];
        const float difference = lower - upper;
        lower += upper;
        upper = difference;
      });
    }
    KVPROOF_UNROLL
    for (int32_t distance = 1; distance < Warp::kLanes; distance *= 2) {
      for (auto& own : entry.own) {
        auto other = warp.shuffle_xor(own, distance);
        warp.each_lane([&](int32_t lane) {
          own[lane] = (lane & distance) == 0 ? own[lane] + other[lane] : other[lane] - own[lane];
        });
      }
    }
    constexpr float kInverseRootOfChannels = 0.08838834764831845F;
    entry.each(warp, [&](float& value, int32_t /*channel*/) {
      value = to_float(to_bf16(value * kInverseRootOfChannels));
    });
  }

  template <class Warp>
  KVPROOF_DEVICE void quantize(Warp& warp, Channels<Warp>& entry, Spot spot) const {
    constexpr int32_t kPerLane = Channels<Warp>::kPerLane;
    typename Warp::template PerLane<float> largest;
    warp.each_lane([&](int32_t lane) {
      largest[lane] = 1e-4F;
      for (auto& own : entry.own) largest[lane] = larger_float(largest[lane], fabsf(own[lane]));
    });
    KVPROOF_UNROLL
    for (int32_t distance = 1; distance < Warp::kLanes; distance *= 2) {
      auto other = warp.shuffle_xor(largest, distance);
      warp.each_lane(
          [&](int32_t lane) { largest[lane] = larger_float(largest[lane], other[lane]); });
    }
    struct alignas(kPerLane) Codes {
      uint8_t code[kPerLane];
    };
    warp.each_lane([&](int32_t lane) {
      const float scale = ceil_to_power_of_two(largest[lane] / limit);
      const float inverse = 1 / scale;  // Exact, for a power of two.
      Codes codes;
      for (int32_t i = 0; i < kPerLane; ++i) {
        codes.code[i] = to_fp8(entry.own[i][lane] * inverse, format);
      }
      const int32_t first = value_byte(page_layout, spot.row, lane_channel(lane, kPerLane, 0));
      warp.write(as<Codes>(cache.slice(spot.page, first, kPerLane)))[0] = codes;
      if (lane != 0) return;
      const int32_t at = scale_byte(cache.layout.page_rows, spot.row);
      warp.write(as<float>(cache.slice(spot.page, at, 4)))[0] = scale;
    });
  }
};

}  // namespace kvproof::kernels
