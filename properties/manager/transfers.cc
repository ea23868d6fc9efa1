#include "properties/manager/transfers.h"

#include <absl/strings/str_join.h>

#include <algorithm>

#include "base/words.h"
#include "properties/manager/declaration.h"

namespace kvproof::managers {
namespace {

constexpr char kTransfersAreSound[] = "MGR-12";

int64_t free_host_blocks(Connector& connector) {
  return calling("free_host_blocks", nullptr, [&] { return connector.free_host_blocks(); });
}

std::string side_words(int32_t pool, const std::vector<int32_t>& blocks) {
  return absl::StrCat(pool == kHostPool     ? "the host's"
                      : pool == kRemotePool ? "another engine's"
                                            : absl::StrCat("pool ", pool, "'s"),
                      " [", absl::StrJoin(blocks, " "), "]");
}

std::string transfer_words(const Transfer& transfer) {
  return absl::StrCat("the transfer from ", side_words(transfer.source_pool, transfer.sources),
                      " to ", side_words(transfer.destination_pool, transfer.destinations));
}

[[noreturn]] void refuse(const Transfer& transfer, const std::string& cause) {
  throw Broken{kTransfersAreSound, absl::StrCat(transfer_words(transfer), " ", cause)};
}

}  // namespace

Transfers::Transfers(Connector& connector, const Declaration& declaration, Worker& worker,
                     Story& story, Tally& tally)
    : connector_(connector),
      declaration_(declaration),
      worker_(worker),
      story_(story),
      tally_(tally),
      host_capacity_(free_host_blocks(connector)) {}

Contents Transfers::remote_contents(const Transfer& transfer, const Live& live,
                                    int32_t ordinal) const {
  const Group& declared = declaration_.groups[transfer.group];
  const model::Policy policy = policy_of(declared);
  const int32_t cells = cells_per_block(declared);
  model::Positions held = model::writes(policy, {Position{0}, transfer.tokens}).recent;
  if (is_paged(declared.kind)) {
    if (ordinal < 0 || ordinal >= ceil_div(transfer.tokens, cells))
      refuse(transfer, absl::StrCat("names an ordinal past its ", transfer.tokens, " tokens"));
    held.begin = Position{ordinal * cells};
    held.end = std::min(held.end, Position{held.begin.value + cells});
  }
  Contents contents{std::vector(cells, kRubbish),
                    {live.request.id, step_, held.begin.value, held.end.value,
                     static_cast<uint32_t>(live.scope_digest(held.end.value)),
                     static_cast<int16_t>(transfer.group), Way::kRemote}};
  for (int32_t at = held.begin.value; at < held.end.value; ++at)
    contents.cells[at % cells] = stamp_at(live, declared, transfer.group, at);
  if (transfer.group == 0 && held.end.value % declared.block_tokens == 0)
    contents.completes = live.digests[held.end.value];
  return contents;
}

Transfers::Pending Transfers::start(Transfer transfer, const Find& find) {
  if (transfer.sources.size() != transfer.destinations.size())
    refuse(transfer, "has not as many sources as destinations");
  Pending pending{.first_step = step_};
  const bool receives = transfer.source_pool == kRemotePool;
  for (const auto& [pool, blocks] : {std::pair(transfer.source_pool, transfer.sources),
                                     std::pair(transfer.destination_pool, transfer.destinations)}) {
    for (const int32_t block : blocks) {
      if (pool == kHostPool && block < 0) refuse(transfer, "names a block that the host lacks");
      if (pool == kHostPool) continue;
      if (pool != kRemotePool) {
        worker_.require_block(pool, block, "a block of " + transfer_words(transfer));
        continue;
      }
      const Live* live = find(transfer.request);
      if (live == nullptr)
        refuse(transfer, absl::StrCat("is for r", transfer.request, ", which is gone"));
      if (transfer.group < 0 || transfer.group >= std::ssize(declaration_.groups))
        refuse(transfer, absl::StrCat("is for group ", transfer.group, ", which is not declared"));
      const int32_t most = receives ? live->request.remote_tokens : live->known_tokens();
      if (transfer.tokens < 1 || transfer.tokens > most) {
        refuse(transfer, absl::StrCat("is for ", transfer.tokens, " tokens of ", live->name(),
                                      ", where its source has ", most));
      }
      pending.remote.push_back(remote_contents(transfer, *live, block));
    }
  }
  story_.tell("  ", transfer_words(transfer), " starts");
  pending.transfer = std::move(transfer);
  return pending;
}

void Transfers::before_batch(int32_t step, const Step& pace, bool races, const Find& find) {
  step_ = step;
  std::vector<Transfer> started =
      calling("transfers", nullptr, [&] { return connector_.transfers(); });
  const auto count = static_cast<int32_t>(started.size());
  for (int32_t index = 0; index < count; ++index) {
    Pending& pending = pending_.emplace_back(start(std::move(started[index]), find));
    const Transfer& transfer = pending.transfer;
    const int32_t steps = transfer.destination_pool >= 0 ? pace.load_steps : pace.store_steps;
    // Every second one overtakes the one before it.
    pending.due_step =
        step + std::max(steps - index % 2, transfer.follows == Follows::kThisStep ? 1 : 0);
    pending.fails =
        declaration_.transfers_fail && pace.failing > 0 && (pace.failing - 1) % count == index;
  }
  const std::vector<int64_t> awaited =
      calling("awaited", nullptr, [&] { return connector_.awaited(); });
  for (Pending& pending : std::exchange(pending_, {})) {
    const bool is_new = pending.first_step == step;
    const Follows follows = pending.transfer.follows;
    if (std::ranges::count(awaited, pending.transfer.id) > 0) {
      if (is_new && follows == Follows::kThisStep)
        refuse(pending.transfer, "and this step wait for each other");
      // The manager could not learn of a failure before the step has used the data.
      pending.fails = false;
    } else if (pending.due_step > step) {
      ++tally_["a transfer outlasts a step"];
      pending_.push_back(std::move(pending));
      continue;
    }
    land(pending, races && is_new && follows == Follows::kNothing);
  }
}

void Transfers::spoil_last_writes(int32_t pool, int32_t block, Contents& contents) const {
  for (const Worker::Write& write : worker_.last_writes()) {
    if (write.pool != pool || write.block != block) continue;
    const int32_t end = std::min<int32_t>(write.end_cell, std::ssize(contents.cells));
    for (int32_t cell = write.first_cell; cell < end; ++cell) contents.cells[cell] = kRubbish;
    contents.origin.way = Way::kRace;
    contents.completes = 0;
  }
}

void Transfers::check_sent(const Pending& pending, size_t index, const Contents& sent) const {
  const Contents& owed = pending.remote[index];
  const Transfer& transfer = pending.transfer;
  for (int32_t at = owed.origin.start; at < owed.origin.end; ++at) {
    const size_t cell = at % owed.cells.size();
    if (cell < sent.cells.size() && sent.cells[cell] == owed.cells[cell]) continue;
    const int32_t block = transfer.sources[index];
    throw Broken{
        kTransfersAreSound,
        properties::mismatch(
            absl::StrCat(transfer_words(transfer), ", started in step ", pending.first_step),
            absl::StrCat("the data of r", transfer.request, " at position ", at),
            transfer.source_pool >= 0 ? worker_.block_words(transfer.source_pool, block)
                                      : absl::StrCat("other data in block ", block))};
  }
}

void Transfers::land(const Pending& pending, bool races) {
  const Transfer& transfer = pending.transfer;
  story_.tell("  ", transfer_words(transfer), pending.fails ? " fails" : " lands");
  if (pending.fails) ++tally_["a transfer fails"];
  has_failed_ |= pending.fails;
  for (size_t index = 0; index < transfer.sources.size(); ++index) {
    const int32_t source = transfer.sources[index];
    const int32_t destination = transfer.destinations[index];
    Contents contents = transfer.source_pool == kRemotePool ? pending.remote[index]
                        : transfer.source_pool == kHostPool
                            ? host_[source]
                            : worker_.memory(transfer.source_pool).contents(source);
    if (contents.origin.way < Way::kTransfer) contents.origin.way = Way::kTransfer;
    if (races) spoil_last_writes(transfer.source_pool, source, contents);
    if (races) spoil_last_writes(transfer.destination_pool, destination, contents);
    if (pending.fails) {
      contents = {std::vector(std::max<size_t>(contents.cells.size(), 1), kRubbish),
                  contents.origin};
      contents.origin.way = Way::kFailedTransfer;
    }
    if (transfer.destination_pool == kHostPool) {
      host_[destination] = std::move(contents);
    } else if (transfer.destination_pool != kRemotePool) {
      worker_.put(transfer.destination_pool, destination, contents);
    } else if (!pending.fails) {
      check_sent(pending, index, contents);
    }
  }
  landed_.emplace_back(transfer.id, !pending.fails);
}

void Transfers::after_batch() {
  for (const auto& landed : std::exchange(landed_, {}))
    calling("transferred", nullptr, [&] { connector_.transferred(landed.first, landed.second); });
}

void Transfers::check_for_leaks() {
  const int64_t free = free_host_blocks(connector_);
  if (free == host_capacity_) return;
  throw Broken{"MGR-7",
               properties::mismatch("the host's pool",
                                    absl::StrCat(host_capacity_, " free blocks, as at first"),
                                    absl::StrCat(free))};
}

}  // namespace kvproof::managers
