#include "properties/cache/explorer/expansion.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "model/operations.h"
#include "properties/cache/explorer/state_key.h"

namespace kvproof::explorer {
namespace {

using properties::Counterexample;
using properties::History;

// A state's key says nothing of what is in memory, so a request that gets data other than by
// computing it reads it at once: these make it compute one more token, if it can.
std::vector<Operation> read_back_of(const Operation& operation, const model::Cache& after) {
  const auto* fork = std::get_if<Fork>(&operation);
  if (fork == nullptr && !std::holds_alternative<Resume>(operation) &&
      !std::holds_alternative<Accept>(operation) && !std::holds_alternative<Commit>(operation)) {
    return {};
  }
  const RequestId id = fork != nullptr ? fork->child : *properties::request_of(operation);
  const model::Request& request = after.requests.at(id);
  const int32_t length = request.history.size() + model::tokens_ahead(after, id).size() + 1;
  if (length > after.config.max_model_len) return {};
  std::vector<Operation> operations;
  if (length > request.capacity_tokens) operations.emplace_back(Resize{id, length});
  operations.emplace_back(Step{{{id, {0}}}, after.unsettled_steps.empty()});
  return operations;
}

// Hears the events, and lists the nodes that they store. False if one makes no sense.
bool hear(const Commands& commands, model::Listener& listener, std::vector<Prefix>& stored_nodes) {
  for (const KvEvent& event : commands.events) {
    if (listener.hear(event)) return false;
    if (event.kind == KvEvent::Kind::kStored && !event.group) {
      stored_nodes.push_back(listener.prefix_of(event.node));
    }
  }
  return true;
}

int32_t committed_before(const model::Cache& cache, const Operation& operation) {
  const auto* commit = std::get_if<Commit>(&operation);
  return commit == nullptr ? 0 : cache.requests.at(commit->request).committed_tokens;
}

class Expander {
 public:
  Expander(const Setting& setting, const Path& path) : setting_(setting), path_(path) {
    for (const int32_t letter : path) {
      const Operation& operation = operation_of(letter);
      const int32_t committed = committed_before(model_, operation);
      model::Transition next = model::apply(std::move(model_), operation);
      model_ = std::move(next.cache);
      subject_->apply(operation);
      std::vector<Prefix> stored;
      hear(subject_->commands(), listener_, stored);
      if (next.result.ok()) {
        orphans_ = orphans_after(std::move(orphans_),
                                 {operation, committed, model_, stored, listener_.contents()});
      }
    }
    view_ = subject_->view();
  }

  Expansion expand() && {
    model::Cache scratch = model_;
    for (int32_t letter = 0; letter < std::ssize(setting_.alphabet); ++letter) {
      const Operation& operation = operation_of(letter);
      if (!is_within_bounds(model_, operation)) continue;
      model::Transition next = model::apply(std::move(scratch), operation);
      const bool changes_nothing =
          (!next.result.ok() || std::holds_alternative<Probe>(operation)) &&
          next.cache.allocations_before_failure == model_.allocations_before_failure;
      changes_nothing ? try_in_place(letter, next.result) : try_afresh(letter, next);
      if (found_.counterexample) return std::move(found_);
      scratch = std::move(next.cache);
      if (!changes_nothing) scratch = model_;
    }
    if (!were_all_harmless_ || subject_->view() != view_) blame_one_tried_in_place();
    return std::move(found_);
  }

 private:
  const Operation& operation_of(int32_t letter) const {
    return setting_.alphabet[letter].operation;
  }

  // Refusals and probes should change nothing, so one manager serves for them all.
  void try_in_place(int32_t letter, const Result& expected) {
    ++found_.transitions;
    tried_in_place_.push_back(letter);
    const Result result = subject_->apply(operation_of(letter));
    were_all_harmless_ &= result.outcome == expected.outcome &&
                          result.hit_tokens == expected.hit_tokens && subject_->commands().empty();
  }

  // If none fails alone, one of them has left a trace that only a later one shows.
  void blame_one_tried_in_place() {
    for (const int32_t letter : tried_in_place_) {
      found_.counterexample = check({operation_of(letter)});
      if (found_.counterexample) return;
    }
    found_.counterexample = check(history_of(setting_, tried_in_place_).operations);
  }

  // Runs the path and then these as `replay` would, on the device too.
  std::optional<Counterexample> check(const std::vector<Operation>& operations) {
    ++found_.device_runs;
    History history = history_of(setting_, path_);
    history.operations.insert(history.operations.end(), operations.begin(), operations.end());
    const auto device = kernels::open_device(kernels::Backend::kCpu);
    const auto failure = check_history(history, setting_.implementation, *device).failure;
    if (!failure) return {};
    history.operations.resize(failure->operations);
    return Counterexample{std::move(history), *failure};
  }

  void check_with_read_back(const Operation& operation, const model::Transition& next) {
    std::vector<Operation> operations;
    if (next.result.ok()) operations = read_back_of(operation, next.cache);
    operations.insert(operations.begin(), operation);
    std::optional<Counterexample> failed = check(operations);
    const bool is_later = failed && failed->failure.operations > std::ssize(path_) + 1;
    keep_shorter(is_later ? found_.failed_read_back : found_.counterexample, std::move(failed));
  }

  // Whether an earlier letter is the same operation up to a renaming.
  bool repeats_its_family(int32_t letter, const std::string& key) {
    const int32_t family = setting_.alphabet[letter].family;
    if (std::exchange(family_, family) != family) keys_of_family_.clear();
    if (std::ranges::count(keys_of_family_, key) > 0) return true;
    keys_of_family_.push_back(key);
    return false;
  }

  void try_afresh(int32_t letter, const model::Transition& next) {
    std::string key = state_key(next.cache, orphans_);
    if (repeats_its_family(letter, key)) return;
    ++found_.transitions;
    const Operation& operation = operation_of(letter);
    const std::unique_ptr<Subject> subject = setting_.implementation.make_manager(setting_.config);
    for (const int32_t earlier : path_) subject->apply(operation_of(earlier));
    const Result result = subject->apply(operation);
    const Commands& commands = subject->commands();

    std::optional<model::Listener> changed;
    std::vector<Prefix> stored;
    const bool makes_sense =
        commands.events.empty() || hear(commands, changed.emplace(listener_), stored);
    const model::Listener& listener = changed ? *changed : listener_;
    const CacheView view = subject->view();
    const CacheView model_view = model::view(next.cache);
    const properties::Evidence evidence{setting_.config, operation, result,      commands,
                                        view_,           view,      next.result, next.cache,
                                        model_view,      listener};
    const bool holds = makes_sense && !check_stage(properties::Stage::kManager, evidence);
    // An accept may change which state is live without any command.
    if (!holds || commands.has_device_work() || std::holds_alternative<Accept>(operation)) {
      check_with_read_back(operation, next);
    }
    if (found_.counterexample) return;
    found_.reached.count(evidence, {}, 0);

    if (result.ok()) {
      const Orphans orphans =
          orphans_after(orphans_, {operation, committed_before(model_, operation), next.cache,
                                   stored, listener.contents()});
      if (orphans != orphans_) key = state_key(next.cache, orphans);
    }
    found_.successors.push_back({letter, std::move(key)});
  }

  const Setting& setting_;
  const Path& path_;
  // At the end of the path.
  std::unique_ptr<Subject> subject_ = setting_.implementation.make_manager(setting_.config);
  model::Cache model_{setting_.config};
  model::Listener listener_;
  Orphans orphans_;
  CacheView view_;

  Path tried_in_place_;
  bool were_all_harmless_ = true;
  int32_t family_ = -1;
  std::vector<std::string> keys_of_family_;
  Expansion found_;
};

}  // namespace

History history_of(const Setting& setting, const Path& path) {
  History history{setting.config};
  history.operations.reserve(path.size());
  for (const int32_t letter : path)
    history.operations.push_back(setting.alphabet[letter].operation);
  return history;
}

Expansion expand(const Setting& setting, const Path& path) {
  return Expander(setting, path).expand();
}

bool keep_shorter(std::optional<Counterexample>& best, std::optional<Counterexample> other) {
  if (!other || (best && best->failure.operations <= other->failure.operations)) return false;
  best = std::move(other);
  return true;
}

}  // namespace kvproof::explorer
