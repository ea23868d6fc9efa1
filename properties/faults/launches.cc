#include "properties/faults/launches.h"

#include <algorithm>
#include <type_traits>
#include <vector>

#include "kernels/cpu_warp.h"
#include "kernels/pooled.h"
#include "kernels/top_k.h"
#include "properties/cache/group_runners.h"

namespace kvproof::properties {
namespace {

using kernels::Buffer;
using kernels::Device;

template <class T>
std::vector<std::remove_const_t<T>> download(Device& device, Span<T> span) {
  std::vector<std::remove_const_t<T>> values(span.size);
  if (span.size > 0) device.download(values.data(), span.data, span.size * sizeof(T));
  return values;
}

// The positions [begin, end) of one request.
struct Chunk {
  int32_t first_token;  // In the batch.
  int32_t begin;
  int32_t end;

  int64_t token_at(int32_t position) const { return first_token + position - begin; }
};

// Without padding and empty rows.
std::vector<Chunk> chunks_of(Device& device, const kernels::BatchView& batch) {
  const std::vector<int32_t> starts = download(device, batch.starts);
  const std::vector<int32_t> table_rows = download(device, batch.table_rows);
  const std::vector<Position> firsts = download(device, batch.firsts);
  std::vector<Chunk> chunks;
  for (size_t row = 0; row < table_rows.size(); ++row) {
    const int32_t count = starts[row + 1] - starts[row];
    if (table_rows[row] == kPaddingRow || count == 0) continue;
    chunks.push_back({starts[row], firsts[row].value, firsts[row].value + count});
  }
  return chunks;
}

// On a GPU, an access outside its buffer goes unseen or takes the device down.
template <class Kernel>
void launch_checked(Device& device, const Kernel& kernel) {
  if (device.backend() != kernels::Backend::kCpu) {
    throw kernels::DeviceError("this fault leaves its buffers, so it needs --backend cpu");
  }
  kernels::launch_on<kernels::Backend::kCpu>(device, kernel);
}

// Finds the pages of the rows that fill up each request's last tile, and does nothing with them.
struct LookUpPastTheEnd {
  static constexpr int32_t kTileTokens = 128;

  kernels::GatherKv gather;

  int64_t items() const { return gather.items(); }

  template <class Warp>
  void operator()(Warp& warp, int64_t item) const {
    const kernels::Member<Position> last = gather.rows.find(warp, kernels::narrow(item));
    if (last.is_padding() || last.after > 0) return;
    const auto& [layout, cells] = gather.table;
    for (Position at{last.index.value + 1}; at.value % kTileTokens != 0; ++at.value) {
      const auto column = kernels::column_of(at, layout.page_tokens);
      load(warp, cells, kernels::cell_index(last.table_row, layout.columns, column));
    }
  }
};

struct WriteKvIn32Bits {
  kernels::WriteKv write;

  int64_t items() const { return write.items(); }

  template <class Warp>
  void operator()(Warp& warp, int64_t token) const {
    const kernels::TensorView& cache = write.cache;
    const kernels::Spot spot =
        cache.find(warp, load(warp, write.slots, token), write.errors, token);
    if (!spot.exists()) return;
    const int64_t product =
        kernels::byte_offset(spot.page, cache.layout.page_stride_bytes, 0).value;
    for_each_run(cache, write.layout, spot, write.inputs, token,
                 [&](kernels::Slice<uint8_t> to, kernels::Slice<const uint8_t> from) {
                   to.offset_bytes += kernels::narrow(product) - product;
                   copy_bytes(warp, to, from);
                 });
  }
};

}  // namespace

void LooksUpWholeTiles::gather_kv(const RunnerContext& context,
                                  const kernels::GatherKv& kernel) const {
  Launcher::gather_kv(context, kernel);
  if (kernel.table.layout.mapping == kernels::Mapping::kPaged) {
    launch_checked(context.device, LookUpPastTheEnd{kernel});
  }
}

void IgnoresStartOfLongRows::gather_kv(const RunnerContext& context,
                                       const kernels::GatherKv& kernel) const {
  constexpr int32_t kMostOnShortPath = 4096;
  if (kernel.tokens <= kMostOnShortPath) return Launcher::gather_kv(context, kernel);
  const Buffer<Position> zeros(context.device, kernel.rows.firsts.size);
  kernels::GatherKv changed = kernel;
  changed.rows.firsts = zeros.span();
  Launcher::gather_kv(context, changed);
}

void GathersWithoutScaleStride::gather_kv(const RunnerContext& context,
                                          const kernels::GatherKv& kernel) const {
  kernels::GatherKv packed = kernel;
  kernels::KvPart& values = packed.layout.second;
  if (const int32_t scale_bytes = context.config.groups[context.group].scale_bytes) {
    for (int32_t* stride : {&values.row_stride_bytes, &values.head_stride_bytes}) {
      *stride -= *stride / values.head_bytes * scale_bytes;
    }
  }
  Launcher::gather_kv(context, packed);
}

void WritesAt32BitOffsets::write_kv(const RunnerContext& context,
                                    const kernels::WriteKv& kernel) const {
  launch_checked(context.device, WriteKvIn32Bits{kernel});
}

void WritesDummyStepToSlotZero::write_kv(const RunnerContext& context,
                                         const kernels::WriteKv& kernel) const {
  const std::vector<int32_t> rows = download(context.device, context.tables.batch().table_rows);
  if (std::ranges::count(rows, kPaddingRow) < std::ssize(rows)) {
    return Launcher::write_kv(context, kernel);
  }
  const Buffer<Slot> zeros(context.device, kernel.slots.size);
  kernels::WriteKv changed = kernel;
  changed.slots = zeros.span();
  Launcher::write_kv(context, changed);
}

void SeedsPackedRing::write_entries(const RunnerContext& context,
                                    const kernels::WriteEntries& kernel) const {
  kernels::WriteEntries changed = kernel;
  const bool is_prefill = kernel.slots.size > kernel.batch.table_rows.size;
  kernels::TensorLayout& ring = changed.ring.layout;
  if (is_prefill) ring.page_stride_bytes = 2 * ring.page_rows * kernels::kRingRowBytes;
  Launcher::write_entries(context, changed);
}

void KeepsFourTrailingTokens::write_entries(const RunnerContext& context,
                                            const kernels::WriteEntries& kernel) const {
  constexpr int32_t kMarginTokens = 4;
  if (kernel.entry_tokens == 1) return Launcher::write_entries(context, kernel);
  std::vector<Slot> plan = download(context.device, kernel.ring_slots);
  for (const Chunk& chunk : chunks_of(context.device, kernel.batch)) {
    const int32_t first_kept = chunk.end - std::max(chunk.end % kernel.entry_tokens, kMarginTokens);
    for (Position at{chunk.begin}; at.value < first_kept; ++at.value) {
      // The kernel finds the ring by the slot of a token that closes an entry, and never reads it.
      if (!kernels::closes_entry(at, kernel.entry_tokens)) plan[chunk.token_at(at.value)] = kNoSlot;
    }
  }
  const Buffer<Slot> slots(context.device, plan);
  kernels::WriteEntries changed = kernel;
  changed.ring_slots = slots.span();
  Launcher::write_entries(context, changed);
}

// The cache refuses so small a ring. So the real one is left as that would be: a position reads as
// the newest one that is a whole number of entries later.
void HasRingOfOneEntry::write_entries(const RunnerContext& context,
                                      const kernels::WriteEntries& kernel) const {
  Launcher::write_entries(context, kernel);
  const int32_t entry_tokens = kernel.entry_tokens;
  if (entry_tokens == 1) return;
  const int32_t rows = kernel.ring.layout.page_rows;
  const std::vector<Slot> slots = download(context.device, kernel.ring_slots);
  for (const Chunk& chunk : chunks_of(context.device, kernel.batch)) {
    const PageIndex page = spot_of_slot(kernel.ring.layout, slots[chunk.first_token]).page;
    for (Position at{std::max(chunk.end - rows, 0)}; at.value + entry_tokens < chunk.end;
         ++at.value) {
      const int32_t newest = chunk.end - 1 - (chunk.end - 1 - at.value) % entry_tokens;
      for (int32_t half = 0; half < 2 && newest >= chunk.begin; ++half) {
        const int32_t byte = kernels::ring_byte(rows, half, kernels::ring_row(at, rows));
        context.device.copy(kernel.ring.slice(page, byte, kernels::kRingRowBytes).unchecked(),
                            kernel.inputs[half].data + chunk.token_at(newest) * kEntryChannels,
                            kernels::kRingRowBytes);
      }
    }
  }
}

void ListsSlotZeroForNone::top_k_to_slots(const RunnerContext& context,
                                          const kernels::TopKToSlots<int64_t>& kernel) const {
  Launcher::top_k_to_slots(context, kernel);
  const std::vector<Position> tokens = download(context.device, kernel.tokens);
  for (size_t at = 0; at < tokens.size(); ++at) {
    if (tokens[at].value < 0) context.device.fill(kernel.slots.data + at, 0, sizeof(Slot));
  }
}

}  // namespace kvproof::properties
