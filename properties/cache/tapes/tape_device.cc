#include "properties/cache/tapes/tape_device.h"

#include <algorithm>
#include <functional>

#include "properties/cache/tapes/byte_kernels.h"

namespace kvproof::properties {
namespace {

// Of the bytes behind it on the tape.
MoveBytes move_to(void* to, int64_t bytes) {
  return {{static_cast<uint8_t*>(to), bytes}, {nullptr, bytes}};
}

}  // namespace

TapeDevice::TapeDevice(Deck& deck, Judge judge)
    : TapeDevice(std::make_shared<kernels::CpuStreams>(),
                 std::make_shared<Card>(Card{deck, judge})) {}

TapeDevice* TapeDevice::judging(kernels::Device& device) {
  auto* const tape = dynamic_cast<TapeDevice*>(&device);
  return tape != nullptr && tape->card_->judge == Judge::kDevice ? tape : nullptr;
}

template <class Use>
void TapeDevice::enqueue_with(const void* from, int64_t bytes, Use use) {
  const std::span now(static_cast<const uint8_t*>(from), bytes);
  if (!streams()->holds()) return use(now);
  enqueue([use, kept = std::vector(now.begin(), now.end())] { use(kept); });
}

void TapeDevice::expect_bytes(Span<const uint8_t> found, std::span<const uint8_t> expected) {
  if (found.size != std::ssize(expected)) throw UnfitForTape();
  catch_up();
  card_->deck.append(ExpectBytes{found, {nullptr, found.size}, alarm()}, expected);
}

void* TapeDevice::allocate_pinned(int64_t bytes) {
  return card_->pinned.emplace_back(bytes).data();
}

void TapeDevice::fill(void* memory, uint8_t byte, int64_t bytes) {
  launch(*this, FillBytes{{static_cast<uint8_t*>(memory), bytes}, byte});
}

void TapeDevice::upload(void* to, const void* from, int64_t bytes) {
  enqueue_with(from, bytes, [&deck = card_->deck, to](std::span<const uint8_t> given) {
    deck.append(move_to(to, std::ssize(given)), given);
  });
}

void TapeDevice::download(void* to, const void* from, int64_t bytes) {
  if (card_->judge == Judge::kDevice) throw UnfitForTape();
  catch_up();
  card_->deck.play();
  card_->deck.card().download(to, from, bytes);
}

void TapeDevice::copy(void* to, const void* from, int64_t bytes) {
  const auto* const source = static_cast<const uint8_t*>(from);
  const bool is_pinned = std::ranges::any_of(card_->pinned, [&](const auto& memory) {
    return !std::less()(source, memory.data()) &&
           std::less()(source, memory.data() + memory.size());
  });
  if (!is_pinned) return launch(*this, MoveBytes{move_to(to, bytes).to, {source, bytes}});
  enqueue([&deck = card_->deck, to, given = std::span(source, bytes)] {
    deck.append(move_to(to, std::ssize(given)), given);
  });
}

std::unique_ptr<kernels::Device> TapeDevice::open_stream() {
  return std::unique_ptr<Device>(new TapeDevice(streams(), card_));
}

bool TapeDevice::defer(const std::type_info& type, const void* kernel, int64_t items) {
  const Deck::Kind kind = Deck::kind_of(type);
  enqueue_with(kernel, kind.bytes,
               [&deck = card_->deck, kind, items](std::span<const uint8_t> copied) {
                 deck.append(kind, copied.data(), items);
               });
  return true;
}

}  // namespace kvproof::properties
