#include "properties/device/log.h"

#include <absl/strings/str_cat.h>

#include "base/words.h"

namespace kvproof::device {
namespace {

using absl::StrCat;

// A picture shows no more than the last so many turns.
constexpr int64_t kMostTurns = 200;

const char* verb_of(Act act) {
  return act == Act::kReads ? "reads" : act == Act::kWrites ? "writes" : "frees";
}

}  // namespace

StreamId Log::add_stream(std::string name) {
  streams_.push_back(std::move(name));
  return static_cast<StreamId>(streams_.size() - 1);
}

LabelId Log::add_label(Label label) {
  labels_.push_back(std::move(label));
  return static_cast<LabelId>(labels_.size() - 1);
}

void Log::note_queued(const Deed& deed, bool stands_alone) {
  in_flight_.push_back(entries_.size());
  entries_.push_back({deed, stands_alone});
}

void Log::note_done(const Mark& done, int64_t turn) {
  std::erase_if(in_flight_, [&](size_t at) {
    if (done.covers(entries_[at].deed)) entries_[at].done_turn = turn;
    return entries_[at].done_turn >= 0;
  });
}

void Log::clear() {
  entries_.clear();
  in_flight_.clear();
  findings_.clear();
}

std::string Log::actor(StreamId stream) const {
  return stream == kHost ? "the host" : "stream " + properties::quoted(streams_[stream]);
}

std::string Log::name(const Deed& deed) const {
  if (deed.label == kNoLabel) return "the host";
  const Label& label = labels_[deed.label];
  return label.function.empty() ? label.what : StrCat(label.what, " in ", label.function);
}

std::string Log::words(const Deed& deed, Act act) const {
  if (deed.label == kNoLabel) {
    return act == Act::kFrees ? "the host frees it"
                              : "the host has changed it, through a buffer that is not watched";
  }
  const Label& label = labels_[deed.label];
  return StrCat(name(deed), " ", verb_of(act), " it",
                deed.stream == kHost ? "" : ", on " + actor(deed.stream),
                label.file.empty() ? "" : StrCat("\n           at ", label.file, ":", label.line));
}

bool Log::is_new(const char* rule, const std::string& place) const {
  return std::ranges::none_of(findings_, [&](const Finding& one) {
    return one.failure.rule == rule && one.failure.place == place;
  });
}

void Log::note(const Clash& clash) {
  const auto& [earlier, earlier_act, later, later_act, address, allocation, owner] = clash;
  const bool is_freed = later_act == Act::kFrees;
  const char* rule = is_freed ? kOutlivesItsWork : kOrdersItsAccesses;
  const std::string place =
      is_freed ? name(earlier) : StrCat(name(earlier), ", then ", name(later));
  if (!is_new(rule, place)) return;
  const std::string wait = StrCat("a wait of ", actor(is_freed ? owner : later.stream), " for ",
                                  actor(earlier.stream), ", between the two");
  const std::string detail = StrCat(
      "byte ", properties::with_commas(static_cast<int64_t>(address - allocation.first)), " of ",
      properties::counted(static_cast<int64_t>(allocation.second - allocation.first), "byte"),
      owner == kHost ? " of pinned memory" : " on a card", "\n  first    ",
      words(earlier, earlier_act), "\n  then     ", words(later, later_act), "\n  missing  ", wait,
      is_freed && owner != kHost ? ", or record_stream" : "");
  findings_.push_back(
      {{.rule = rule, .detail = detail, .place = place}, later.turn, address, {earlier, later}});
}

void Log::note_stray_copy(const Deed& deed, Extent extent) {
  if (!is_new(kCopiesInside, name(deed))) return;
  const Label& label = labels_[deed.label];
  const std::string detail = properties::mismatch(
      StrCat(name(deed), ", at ", label.file, ":", label.line),
      "bytes of a card, or pinned ones of the host",
      properties::counted(static_cast<int64_t>(extent.second - extent.first), "byte") +
          ", of which some are neither");
  findings_.push_back(
      {{.rule = kCopiesInside, .detail = detail, .place = name(deed)}, deed.turn, 0, {deed}});
}

std::vector<search::Timeline::Work> Log::works(int64_t last_turn,
                                               const std::vector<Deed>& blamed) const {
  std::vector<search::Timeline::Work> works;
  struct Run {
    size_t work = 0;
    int64_t count = 0;
  };
  std::vector<Run> runs(streams_.size());
  for (const auto& [deed, stands_alone, done_turn] : entries_) {
    if (deed.turn > last_turn || (done_turn >= 0 && done_turn + kMostTurns < last_turn)) continue;
    const bool is_blamed = std::ranges::any_of(blamed, [&, own = deed](const Deed& one) {
      return one.stream == own.stream && one.number == own.number;
    });
    const int64_t end = done_turn > last_turn ? -1 : done_turn;
    Run& run = runs[deed.stream];
    const bool may_join = !stands_alone && !is_blamed;
    if (may_join && run.count > 0 && works[run.work].first_turn == deed.turn &&
        works[run.work].last_turn == end) {
      works[run.work].text = StrCat(++run.count, " kernels and copies");
      continue;
    }
    run = {works.size(), may_join ? 1 : 0};
    works.push_back({streams_[deed.stream], name(deed), deed.turn, end, is_blamed});
  }
  for (const Deed& deed : blamed) {
    if (deed.stream == kHost) works.push_back({"the host", name(deed), deed.turn, deed.turn, true});
  }
  return works;
}

}  // namespace kvproof::device
