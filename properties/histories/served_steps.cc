#include "properties/histories/served_steps.h"

#include <map>
#include <optional>
#include <set>
#include <utility>

#include "model/operations.h"

namespace kvproof::contracts {
namespace {

// Follows the model, and adds what it does not keep: each request's table row and hit.
class Server {
 public:
  explicit Server(const Config& config) : cache_{config} {}

  // The rows of the operation, if it is a step that the model allows.
  std::optional<std::vector<ServedRow>> apply(const Operation& operation, const Watcher& watcher) {
    // They are taken first, because settling releases blocks that the step still reads.
    std::optional<std::vector<ServedRow>> rows;
    if (const auto* step = std::get_if<Step>(&operation)) {
      rows.emplace();
      for (const StepRow& row : step->rows) rows->push_back(served(row));
    }
    const model::Cache before = watcher ? cache_ : model::Cache{};
    model::Transition next = model::apply(std::move(cache_), operation);
    cache_ = std::move(next.cache);
    if (!next.result.ok()) return {};
    if (watcher) watcher(before, operation, cache_);
    std::erase_if(seats_, [&](const auto& seat) { return !cache_.requests.contains(seat.first); });
    if (const auto* create = std::get_if<Create>(&operation)) {
      seats_.emplace(create->request, Seat{first_free_row(), next.result.hit_tokens});
    } else if (const auto* fork = std::get_if<Fork>(&operation)) {
      seats_.emplace(fork->child, Seat{first_free_row(), seats_.at(fork->request).hit_tokens});
    }
    return rows;
  }

 private:
  struct Seat {
    int32_t table_row = 0;
    int32_t hit_tokens = 0;
  };

  int32_t first_free_row() const {
    std::set<int32_t> taken;
    for (const auto& [id, seat] : seats_) taken.insert(seat.table_row);
    int32_t row = 0;
    while (taken.contains(row)) ++row;
    return row;
  }

  ServedRow served(const StepRow& row) const {
    if (!row.request || !seats_.contains(*row.request)) return {{.token_count = row.tokens.size()}};
    const RequestId id = *row.request;
    const model::Request& request = cache_.requests.at(id);
    Prefix prefix{request.history, request.scope};
    prefix.tokens.append(model::tokens_ahead(cache_, id));
    const BatchRow batch{seats_.at(id).table_row, Position{prefix.tokens.size()}, row.tokens.size(),
                         row.draft_tokens};
    prefix.tokens.append(row.tokens);
    ServedRow result{batch, id, std::move(prefix), seats_.at(id).hit_tokens};
    const RequestView view = model::view(cache_, id);
    for (int32_t group = 0; group < cache_.config.group_count(); ++group) {
      result.blocks.push_back(model::locked_blocks(cache_.config, group, view));
    }
    return result;
  }

  model::Cache cache_;
  std::map<RequestId, Seat> seats_;
};

}  // namespace

std::vector<ServedStep> served_steps(const properties::History& history, const Watcher& watcher) {
  Server server(history.config);
  std::vector<ServedStep> steps;
  int64_t operations = 0;
  for (const Operation& operation : history.operations) {
    ++operations;
    if (auto rows = server.apply(operation, watcher))
      steps.push_back({operations, std::move(*rows)});
  }
  return steps;
}

}  // namespace kvproof::contracts
