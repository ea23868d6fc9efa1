#include "properties/device/device.h"

#include <cstring>

namespace kvproof::device {
namespace {

constexpr int kRubbish = 0x7F;
// A host that asks so often in one turn is spinning, and the work ends at last.
constexpr int64_t kMostQueriesInVain = 500;

Extent target_of(const Piece& piece) { return {piece.target, piece.target + piece.bytes}; }
Extent source_of(const Piece& piece) { return {piece.source, piece.source + piece.bytes}; }

}  // namespace

StreamId Device::add_stream(std::string name, int32_t card) {
  streams_.push_back({card});
  return log.add_stream(std::move(name));
}

void Device::release(Address first, const std::function<LabelId()>& label) {
  const std::optional<StreamId> owner = allocations_.owner_of(first);
  if (!owner) return;
  const Extent gone = allocations_.release(first, *owner == kHost ? done_ : streams_[*owner].before,
                                           [&] { return Deed{kHost, 0, label(), turn_}; });
  const auto is_gone = [&](Address at) { return at >= gone.first && at < gone.second; };
  for (Landing& landing : landings_) {
    std::erase_if(landing.pieces,
                  [&](const Piece& one) { return is_gone(one.target) || is_gone(one.source); });
  }
}

void Device::prepare(StreamId stream) {
  const Mark& before = streams_.at(stream).before;
  if (!landings_.empty()) land_if([&](const Landing& one) { return before.covers(one.deed); });
}

Deed Device::add_work(StreamId id, LabelId label, int32_t delay_turns, bool stands_alone) {
  Stream& stream = streams_.at(id);
  const Deed deed{id, stream.before.count(id) + 1, label, turn_};
  stream.before.raise(id, deed.number);
  stream.in_flight.push_back({deed, turn_ + delay_turns});
  log.note_queued(deed, stands_alone);
  return deed;
}

void Device::use_noted(const Deed& deed, const Mark& before, bool has_run) {
  tidy(noted.reads);
  tidy(noted.writes);
  allocations_.use(deed, before, Act::kReads, noted.reads, has_run);
  allocations_.use(deed, before, Act::kWrites, noted.writes, has_run);
  noted.reads.clear();
  noted.writes.clear();
}

void Device::queue(StreamId stream, LabelId label) {
  const Deed deed = add_work(stream, label, pace_of(streams_.at(stream).card).kernels, false);
  use_noted(deed, streams_[stream].before, true);
}

void Device::queue_download(StreamId stream, LabelId label) {
  tidy(noted.writes);
  const Extents targets = noted.writes;
  const Deed deed = add_work(stream, label, pace_of(streams_.at(stream).card).downloads, false);
  use_noted(deed, streams_[stream].before, true);
  Landing& landing =
      landings_.emplace_back(Landing{deed, streams_[stream].before, {}, contents_of(targets)});
  auto source = reinterpret_cast<Address>(landing.held.data());
  for (const auto& [first, end] : targets) {
    landing.pieces.push_back({first, source, static_cast<int64_t>(end - first)});
    std::memset(bytes_at(first), kRubbish, end - first);
    source += end - first;
  }
}

void Device::copy(StreamId stream, LabelId label, std::vector<Piece> pieces) {
  std::erase_if(pieces, [](const Piece& piece) { return piece.bytes == 0; });
  if (pieces.empty()) return;
  const Pace pace = pace_of(streams_.at(stream).card);
  const bool is_download = is_pinned(pieces.front().target);
  ++reached[is_download ? situations::kCopyToTheHost : situations::kCopyToACard];
  const Deed deed = add_work(stream, label, is_download ? pace.downloads : pace.uploads, true);
  std::erase_if(pieces, [&](const Piece& piece) {
    for (const Extent& extent : {source_of(piece), target_of(piece)}) {
      if (allocations_.hold(extent)) continue;
      log.note_stray_copy(deed, extent);
      return true;
    }
    noted.reads.push_back(source_of(piece));
    noted.writes.push_back(target_of(piece));
    return false;
  });
  use_noted(deed, streams_[stream].before, false);
  landings_.push_back({deed, streams_[stream].before, std::move(pieces)});
  if (tell) tell(log.what(label) + " is queued");
  land_if([&](const Landing& one) { return one.held.empty() && is_due(one.before); });
}

void Device::note_host(LabelId label) { use_noted({kHost, 0, label, turn_}, done_, true); }

void Device::note_host_wrote_near(Address address, const std::function<LabelId()>& label) {
  if (allocations_.is_busy(address)) allocations_.compare(address, {kHost, 0, label(), turn_});
}

Mark Device::record_card(int32_t card) const {
  Mark all;
  for (const Stream& stream : streams_) {
    if (stream.card == card) all.join(stream.before);
  }
  return all;
}

void Device::synchronize(const Mark& event) {
  done_.join(event);
  land_if([&](const Landing& one) { return done_.covers(one.deed); });
  bool has_news = false;
  for (Stream& stream : streams_) {
    std::deque<Work>& works = stream.in_flight;
    for (; !works.empty() && done_.covers(works.front().deed); works.pop_front()) has_news = true;
  }
  if (!has_news) return;
  allocations_.retire(done_, {.turn = turn_});
  log.note_done(done_, turn_);
}

bool Device::query(const Mark& event) {
  if (!is_due(event) && ++queries_in_vain_ < kMostQueriesInVain) return false;
  synchronize(event);
  return true;
}

bool Device::is_due(const Mark& event) const {
  return std::ranges::all_of(streams_, [&](const Stream& stream) {
    return std::ranges::all_of(stream.in_flight, [&](const Work& work) {
      return work.due_turn <= turn_ || !event.covers(work.deed);
    });
  });
}

void Device::land_if(const std::function<bool(const Landing&)>& is_time) {
  Mark landing;
  for (const Landing& one : landings_) {
    if (is_time(one)) landing.join(one.before);
  }
  for (const Landing& one : landings_) {
    if (!landing.covers(one.deed)) continue;
    for (const auto [target, source, bytes] : one.pieces) {
      std::memmove(bytes_at(target), bytes_at(source), bytes);
    }
    if (one.held.empty()) ++landed_copies_;
    if (!one.held.empty() || one.deed.turn == turn_) continue;
    if (one.deed.turn + 1 < turn_) ++reached[situations::kLateCopy];
    if (tell) tell(log.what(one.deed.label) + " lands");
  }
  std::erase_if(landings_, [&](const Landing& one) { return landing.covers(one.deed); });
}

void Device::finish_all_work() {
  for (const Stream& stream : streams_) synchronize(stream.before);
}

void Device::start_afresh() {
  tell = nullptr;
  finish_all_work();
  log.clear();
  reached.clear();
  noted = {};
  set_pace({}, {});
  turn_ = queries_in_vain_ = failures_to_come_ = 0;
}

void Device::set_pace(const Pace& pace, std::optional<int32_t> card) {
  if (!card) paces_of_cards_.clear();
  (card ? paces_of_cards_[*card] : pace_) = pace;
}

Pace Device::pace_of(int32_t card) const {
  const auto own = paces_of_cards_.find(card);
  return own == paces_of_cards_.end() ? pace_ : own->second;
}

bool Device::fails() {
  if (failures_to_come_ == 0) return false;
  --failures_to_come_;
  ++reached[situations::kFailedTransfer];
  if (tell) tell("a transfer fails");
  return true;
}

void Device::next_turn() {
  ++turn_;
  queries_in_vain_ = 0;
  // The download of a tensor stays as late as it can, so that a host that does not wait sees that.
  land_if([&](const Landing& one) { return one.held.empty() && is_due(one.before); });
}

bool Device::is_waiting_for_a_turn() const {
  return std::ranges::any_of(
      landings_, [&](const Landing& one) { return one.held.empty() && !is_due(one.before); });
}

}  // namespace kvproof::device
