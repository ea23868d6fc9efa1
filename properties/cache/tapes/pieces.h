// A tape is all the device work of one history, in one order, as bytes. Each piece of it is a
// header, a kernel, and the bytes that the host gives that kernel.
#pragma once

#include <cstdint>

#include "kernels/gather_entries.h"
#include "kernels/kv.h"
#include "kernels/pooled.h"
#include "kernels/tables.h"
#include "kernels/top_k.h"
#include "properties/cache/tapes/byte_kernels.h"
#include "properties/cache/tapes/deck.h"

namespace kvproof::properties {

template <class... Kernels>
struct KernelList {};

// A history that launches any other kernel gets no tape.
using TapedKernels =
    KernelList<MoveBytes, FillBytes, ExpectBytes, WriteStamps, CheckStamps, CheckEntries, PickSlots,
               AdoptWrites, FindChange, kernels::UpdateTables, kernels::MapSlots, kernels::WriteKv,
               kernels::GatherKv, kernels::WriteEntries, kernels::GatherEntries,
               kernels::ExpandTopK, kernels::TopKToSlots<int64_t>, kernels::CopyBlocks>;

struct alignas(16) Piece {
  int32_t kind = 0;   // Its kernel's place in TapedKernels.
  int32_t bytes = 0;  // Up to the next piece.
  int64_t items = 0;
};

KVPROOF_HOST_DEVICE inline int64_t padded_to_piece(int64_t bytes) {
  return kernels::ceil_div(bytes, int64_t{alignof(Piece)}) * int64_t{alignof(Piece)};
}

template <class Kernel>
KVPROOF_DEVICE Kernel kernel_of(const Piece& piece) {
  const auto* behind = reinterpret_cast<const uint8_t*>(&piece + 1);
  Kernel kernel = *reinterpret_cast<const Kernel*>(behind);
  if constexpr (requires { kernel.given; }) {
    if (kernel.given.data == nullptr) kernel.given.data = behind + padded_to_piece(sizeof(Kernel));
  }
  return kernel;
}

// Calls `run(kernel, items)` for each piece of the tape, in order.
template <class Run, class... Kernels>
KVPROOF_DEVICE void for_each_piece(const uint8_t* reel, Extent tape, KernelList<Kernels...> /*all*/,
                                   Run run) {
  for (int64_t at = tape.begin; at < tape.end;) {
    const auto& piece = *reinterpret_cast<const Piece*>(reel + at);
    const Piece header = piece;
    int32_t kind = 0;
    static_cast<void>(
        ((header.kind == kind++ && (run(kernel_of<Kernels>(piece), header.items), true)) || ...));
    at += header.bytes;
  }
}

// The tapes of one launch, which lie one after another on a reel.
struct Playlist {
  const uint8_t* reel = nullptr;
  int32_t count = 0;
  Extent tapes[kMostTapes];
};

// The threads of the block that plays one tape.
inline constexpr int32_t kPlayerThreads = 512;

// One launch, in which the tapes run side by side. Defined once per GPU backend.
template <kernels::Backend kBackend>
void play_on(kernels::Device& card, const Playlist& playlist);

}  // namespace kvproof::properties
