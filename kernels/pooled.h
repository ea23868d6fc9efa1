// The pooled indexer: entries of `entry_tokens` tokens, and the ring that holds an open entry's.
// In a step WriteEntries runs before WriteRing, which may overwrite the rows that it reads.
#pragma once

#include <cstdint>

#include "kernels/copy.h"
#include "kernels/kv.h"
#include "kernels/numerics.h"
#include "kernels/views.h"

namespace kvproof::kernels {

// Keys and gates, each [tokens, 128]. The gates are without the bias.
using RawTokens = Both<Span<const Bf16>>;

// Makes the entry that each token with a slot closes: pools, transforms, quantizes and writes it.
// With one token per entry it only quantizes the key, and needs no gates, bias or ring.
struct WriteEntries {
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

  int64_t items() const { return slots.size; }

  // The warp's 128 values. Each lane has consecutive channels.
  template <class Warp>
  struct Channels {
    static constexpr int32_t kPerLane = kEntryChannels / Warp::kLanes;
    typename Warp::template PerLane<float> own[kPerLane];

    template <class Body>
    KVPROOF_DEVICE void each(Warp& warp, Body body) {
      warp.each_lane([&](int32_t lane) {
        for (int32_t i = 0; i < kPerLane; ++i) body(own[i][lane], lane * kPerLane + i);
      });
    }
    KVPROOF_DEVICE float& operator[](int32_t channel) {
      return own[channel % kPerLane][channel / kPerLane];
    }
  };

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t token) const {
    const Spot spot = cache.find(warp, load(warp, slots, token), errors, token);
    if (!spot.exists()) return;
    Channels<Warp> entry;
    if (entry_tokens == 1) {
      const auto key = warp.read(inputs.first.slice(token * kEntryChannels, kEntryChannels));
      entry.each(warp, [&](float& value, int32_t channel) { value = to_float(key[channel]); });
    } else {
      if (!pool(warp, token, entry)) return;
      transform(warp, entry);
    }
    quantize(warp, entry, spot);
  }

  template <class Warp>
  KVPROOF_DEVICE bool pool(Warp& warp, int64_t token, Channels<Warp>& mean) const {
    const Member<Position> last = batch.find(warp, narrow(token));
    const bool needs_ring = last.before < entry_tokens - 1;
    const Spot tail =
        needs_ring ? ring.find(warp, load(warp, ring_slots, token), errors, token) : Spot{};
    if (last.is_padding() || !closes_entry(last.index, entry_tokens) ||
        (needs_ring && !tail.exists())) {
      errors.report(warp, last.row, last.index.value);
      return false;
    }
    // The key (half 0) or gate (half 1) of the entry's `index`th token.
    const auto raw = [&](int32_t half, int32_t index) {
      const int32_t back = entry_tokens - 1 - index;
      if (back <= last.before) {
        return warp.read(inputs[half].slice((token - back) * kEntryChannels, kEntryChannels));
      }
      const int32_t rows = ring.layout.page_rows;
      const int32_t row = ring_row(Position{last.index.value - back}, rows);
      return warp.read(
          as<const Bf16>(ring.slice(tail.page, ring_byte(rows, half, row), kRingRowBytes)));
    };
    const auto biases = warp.read(bias.slice(0, widen(entry_tokens) * kEntryChannels));

    Channels<Warp> peak;
    Channels<Warp> weights;
    peak.each(warp, [&](float& value, int32_t channel) {
      value = -INFINITY;
      mean[channel] = weights[channel] = 0;
    });
    for (int32_t index = 0; index < entry_tokens; ++index) {
      const auto gate = raw(1, index);
      peak.each(warp, [&](float& value, int32_t channel) {
        value = fmaxf(value, to_float(gate[channel]) + biases[index * kEntryChannels + channel]);
      });
    }
    for (int32_t index = 0; index < entry_tokens; ++index) {
      const auto key = raw(0, index);
      const auto gate = raw(1, index);
      mean.each(warp, [&](float& sum, int32_t channel) {
        const float score = to_float(gate[channel]) + biases[index * kEntryChannels + channel];
        const float weight = expf(score - peak[channel]);
        sum += weight * to_float(key[channel]);
        weights[channel] += weight;
      });
    }
    mean.each(warp, [&](float& sum, int32_t channel) {
      sum = to_float(to_bf16(sum / weights[channel]));
    });
    return true;
  }

  // Walsh-Hadamard butterflies: the short ones within a lane, the rest between lanes.
  template <class Warp>
  KVPROOF_DEVICE static void transform(Warp& warp, Channels<Warp>& entry) {
    constexpr int32_t kPerLane = Channels<Warp>::kPerLane;
    for (int32_t distance = 1; distance < kPerLane; distance *= 2) {
      entry.each(warp, [&](float& lower, int32_t channel) {
        if ((channel & distance) != 0) return;
        float& upper = entry[channel + distance];
        const float difference = lower - upper;
        lower += upper;
        upper = difference;
      });
    }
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
      for (auto& own : entry.own) largest[lane] = fmaxf(largest[lane], fabsf(own[lane]));
    });
    for (int32_t distance = 1; distance < Warp::kLanes; distance *= 2) {
      auto other = warp.shuffle_xor(largest, distance);
      warp.each_lane([&](int32_t lane) { largest[lane] = fmaxf(largest[lane], other[lane]); });
    }
    struct alignas(kPerLane) Codes {
      uint8_t code[kPerLane];
    };
    warp.each_lane([&](int32_t lane) {
      const float scale = ceil_to_power_of_two(largest[lane] / limit);
      Codes codes;
      for (int32_t i = 0; i < kPerLane; ++i) {
        codes.code[i] = to_fp8(entry.own[i][lane] / scale, format);
      }
      const int32_t first = value_byte(page_layout, spot.row, lane * kPerLane);
      warp.write(as<Codes>(cache.slice(spot.page, first, kPerLane)))[0] = codes;
      if (lane != 0) return;
      const int32_t at = scale_byte(cache.layout.page_rows, spot.row);
      warp.write(as<float>(cache.slice(spot.page, at, 4)))[0] = scale;
    });
  }
};

// Keeps the last tokens of each row, as many as the ring holds. This both seeds the ring after a
// prefill chunk and updates it in a decode step.
struct WriteRing {
  TensorView ring;
  BatchView batch;
  Span<const Slot> slots;  // [tokens]
  RawTokens inputs;
  ErrorWord errors;

  int64_t items() const { return slots.size; }

  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t token) const {
    const int32_t rows = ring.layout.page_rows;
    const Member<Position> member = batch.find(warp, narrow(token));
    if (member.is_padding() || member.after >= rows) return;
    const Spot spot = ring.find(warp, load(warp, slots, token), errors, token);
    if (!spot.exists()) return;
    for (int32_t half = 0; half < 2; ++half) {
      copy_bytes(warp, ring.slice(spot.page, ring_byte(rows, half, spot.row), kRingRowBytes),
                 inputs[half].slice(token * kEntryChannels, kEntryChannels));
    }
  }
};

// Copies the entries of each row into linear arrays. The outputs of padding stay as they are.
struct GatherEntries {
  static constexpr int32_t kTiles = kEntryChannels / kTile;
  static constexpr int32_t kItemEntries = 8;

  TensorView cache;
  PageLayout page_layout = PageLayout::kLinear;
  TableView table;
  RowsView<Entry> rows;
  Span<uint8_t> values;  // [entries, 128]
  Span<float> scales;    // [entries]
  ErrorWord errors;      // Gets the position of the entry's first token.

  int64_t items() const { return ceil_div<int64_t>(scales.size, kItemEntries); }

  // A lane moves 16 channels, which are contiguous in both layouts.
  template <class Warp>
  KVPROOF_DEVICE void operator()(Warp& warp, int64_t item) const {
    warp.for_each(kItemEntries * kTiles, [&](int32_t piece) {
      const int64_t output = item * kItemEntries + piece / kTiles;
      if (output >= scales.size) return;
      const Member<Entry> entry = rows.find(warp, narrow(output));
      if (entry.is_padding()) return;
      const Position position = first_token(entry.index, table.layout.entry_tokens);
      const Spot spot = table.find(warp, entry.table_row, position);
      if (!spot.exists()) return errors.report(warp, entry.row, position.value);
      const int32_t channel = piece % kTiles * kTile;
      copy_tile(warp, values.slice(output * kEntryChannels + channel, kTile),
                cache.slice(spot.page, value_byte(page_layout, spot.row, channel), kTile));
      if (channel != 0) return;
      const int32_t at = scale_byte(cache.layout.page_rows, spot.row);
      store(warp, scales, output, warp.read(as<const float>(cache.slice(spot.page, at, 4)))[0]);
    });
  }

  template <class Warp>
  KVPROOF_DEVICE static void copy_tile(Warp& warp, Slice<uint8_t> to, Slice<uint8_t> from) {
    if ((to.address() | from.address()) % sizeof(Quad) == 0) {
      warp.write(as<Quad>(to))[0] = warp.read(as<const Quad>(from))[0];
      return;
    }
    const auto source = warp.read(as<const uint32_t>(from));
    const auto destination = warp.write(as<uint32_t>(to));
    for (int32_t word = 0; word < kTile / 4; ++word) destination[word] = source[word];
  }
};

}  // namespace kvproof::kernels
