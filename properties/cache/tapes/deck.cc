#include "properties/cache/tapes/deck.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "properties/cache/tapes/pieces.h"

namespace kvproof::properties {
namespace {

constexpr int64_t kMiB = int64_t{1} << 20U;
constexpr int64_t kReelBytes = 16 * kMiB;
constexpr int64_t kMostTapeBytes = 6 * kMiB;
constexpr int64_t kDeckMemoryBytes = 64 * kMiB;
constexpr int64_t kMostTapeMemoryBytes = 16 * kMiB;
constexpr int64_t kMemoryAlignment = 256;
// In a round each warp takes one item, for a microsecond or two. A launch waits for its longest
// tape, so a history with more rounds is better off with the whole card.
constexpr int64_t kMostRounds = 30'000;

template <class... Kernels>
Deck::Kind find_kind(const std::type_info& kernel, KernelList<Kernels...> /*all*/) {
  static_assert((std::is_trivially_copyable_v<Kernels> && ...));
  static const std::array types = {&typeid(Kernels)...};
  constexpr std::array kBytes = {static_cast<int32_t>(sizeof(Kernels))...};
  // By address, which is quick. Were a type to have two, the history would only go without a tape.
  const auto* const found = std::ranges::find(types, &kernel);
  if (found == types.end()) throw UnfitForTape();
  return {static_cast<int32_t>(found - types.begin()), kBytes[found - types.begin()]};
}

void launch_tapes(kernels::Device& card, const Playlist& playlist) {
  using kernels::Backend;
#if defined(KVPROOF_WITH_CUDA)
  if (card.backend() == Backend::kCuda) return play_on<Backend::kCuda>(card, playlist);
#endif
#if defined(KVPROOF_WITH_HIP)
  if (card.backend() == Backend::kHip) return play_on<Backend::kHip>(card, playlist);
#endif
  for (const Extent tape : std::span(playlist.tapes, playlist.count)) {
    for_each_piece(playlist.reel, tape, TapedKernels{},
                   [&](const auto& kernel, int64_t /*items*/) { launch(card, kernel); });
  }
}

}  // namespace

Deck::Kind Deck::kind_of(const std::type_info& kernel) { return find_kind(kernel, TapedKernels{}); }

Deck::Deck(kernels::Device& card)
    : card_(card),
      host_reel_(card, kReelBytes, Tier::kHost),
      reel_(card, kReelBytes),
      memory_(card, kDeckMemoryBytes),
      alarms_(card, kMostTapes) {}

bool Deck::has_room() const {
  return tapes_.empty() ||
         (tapes_.size() < kMostTapes && tapes_.back().unplayed.end + kMostTapeBytes <= kReelBytes &&
          tapes_.back().memory.end + kMostTapeMemoryBytes <= kDeckMemoryBytes);
}

void Deck::start_tape() {
  const Tape last = tapes_.empty() ? Tape{} : tapes_.back();
  const int64_t reel_byte = last.unplayed.end;
  tapes_.push_back({{reel_byte, reel_byte}, reel_byte, {last.memory.end, last.memory.end}});
}

void Deck::drop_tape() { tapes_.pop_back(); }

void* Deck::allocate(int64_t bytes) {
  Extent& taken = tapes_.back().memory;
  if (bytes > taken.begin + kMostTapeMemoryBytes - taken.end) throw UnfitForTape();
  uint8_t* const memory = memory_.span().data + taken.end;
  taken.end += kernels::ceil_div(bytes, kMemoryAlignment) * kMemoryAlignment;
  append(FillBytes{{memory, bytes}});
  return memory;
}

void Deck::append(Kind kind, const void* kernel, int64_t items, std::span<const uint8_t> given) {
  Tape& tape = tapes_.back();
  const int64_t given_at = int64_t{sizeof(Piece)} + padded_to_piece(kind.bytes);
  const int64_t bytes = given_at + padded_to_piece(std::ssize(given));
  tape.rounds += kernels::ceil_div(items, int64_t{kPlayerThreads / 32});
  if (tape.rounds > kMostRounds ||
      tape.unplayed.end + bytes > tape.first_reel_byte + kMostTapeBytes) {
    throw UnfitForTape();
  }
  uint8_t* const at = host_reel_.span().data + tape.unplayed.end;
  const Piece piece{kind.index, static_cast<int32_t>(bytes), items};
  std::memcpy(at, &piece, sizeof piece);
  std::memcpy(at + sizeof piece, kernel, kind.bytes);
  std::ranges::copy(given, at + given_at);
  tape.unplayed.end += bytes;
}

void Deck::play() {
  if (tapes_.empty()) return;
  const Extent all{tapes_.front().unplayed.begin, tapes_.back().unplayed.end};
  if (all.begin == all.end) return;
  Playlist playlist{reel_.span().data};
  for (Tape& tape : tapes_) {
    playlist.tapes[playlist.count++] = tape.unplayed;
    tape.unplayed.begin = tape.unplayed.end;
  }
  card_.copy(reel_.span().data + all.begin, host_reel_.span().data + all.begin,
             all.end - all.begin);
  launch_tapes(card_, playlist);
  // A copy that waited behind the launch would hold up the copies of other threads.
  card_.record(*played_);
  played_->synchronize();
}

std::vector<bool> Deck::play_and_eject() {
  const absl::Cleanup eject = [&] { tapes_.clear(); };
  play();
  std::vector<bool> alarms;
  for (const auto& report : alarms_.take()) alarms.push_back(report.has_value());
  alarms.resize(tapes_.size());
  return alarms;
}

}  // namespace kvproof::properties
