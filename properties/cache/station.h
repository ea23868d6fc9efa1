// Where one thread runs histories: its devices and, on a GPU, its deck of tapes.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "properties/cache/domain.h"
#include "properties/cache/tapes/deck.h"

namespace kvproof::properties {

// The keys of `Verdict::totals`.
inline constexpr char kOnlyOnTape[] = "only_on_tape";
inline constexpr char kUnsweptMoves[] = "unswept_moves";

class Station {
 public:
  // The subject must outlive it. Throws kernels::DeviceError.
  Station(const CacheSubject& subject, kernels::Backend backend);

  std::span<const std::unique_ptr<kernels::Device>> devices() const { return devices_; }
  bool plays_tapes() const { return plays_tapes_; }

  search::Verdict run(const History& history, const search::Trial& trial);
  // Plays as many histories as fit the deck in one launch, and runs alone each that fails or gets
  // no tape. Returns their verdicts, as far as the first failure.
  using HistoryOf = std::function<History(const search::Trial&)>;
  std::vector<search::Verdict> run_on_tapes(std::span<const search::Trial> trials,
                                            const HistoryOf& history_of);

 private:
  Deck& deck();
  search::Verdict run_on(kernels::Device& device, const History& history,
                         const search::Trial& trial, bool tapes_too);
  std::optional<search::Verdict> tape(const History& history, const search::Trial& trial);

  const CacheSubject& subject_;
  bool plays_tapes_;
  std::vector<std::unique_ptr<kernels::Device>> devices_;
  std::unique_ptr<Deck> deck_;  // Made when first needed.
};

}  // namespace kvproof::properties
