#include "properties/histories/simplifications.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "properties/histories/kernel_inputs/smaller.h"
#include "properties/histories/presets.h"

namespace kvproof::properties {
namespace {

// From `least` up to just below `value`: the ends, and halving steps between them.
std::vector<int32_t> below(int32_t value, int32_t least) {
  std::vector<int32_t> values;
  for (int64_t gap = int64_t{value} - least; gap > 0; gap /= 2) {
    values.push_back(static_cast<int32_t>(value - gap));
  }
  return values;
}

class Variants {
 public:
  explicit Variants(const History& history) : history_(history) {}

  template <class Change>
  void add(Change change) {
    change(all_.emplace_back(history_));
  }
  // Tries smaller values for the number that `field(history)` refers to.
  template <class Field>
  void lower(Field field, int32_t least) {
    History copy = history_;
    for (const int32_t value : below(field(copy), least)) {
      add([&](History& history) { field(history) = value; });
    }
  }
  std::vector<History> take() { return std::move(all_); }

 private:
  const History& history_;
  std::vector<History> all_;
};

// With its ring, and with the pools that nothing uses any more. Its riders get their own blocks.
void remove_group(Config& config, int32_t index) {
  const std::optional<int32_t> ring = config.groups[index].ring;
  config.groups.erase(config.groups.begin() + index);
  for (GroupConfig& group : config.groups) {
    for (std::optional<int32_t>* link : {&group.rides_on, &group.ring}) {
      if (*link == index) link->reset();
      if (*link > index) *link = **link - 1;
    }
  }
  for (int32_t pool = config.pool_count() - 1; pool >= 0; --pool) {
    if (std::ranges::count(config.groups, pool, &GroupConfig::pool) > 0) continue;
    config.pools.erase(config.pools.begin() + pool);
    for (GroupConfig& group : config.groups) group.pool -= group.pool > pool ? 1 : 0;
  }
  if (ring) remove_group(config, *ring > index ? *ring - 1 : *ring);
}

// Visits every prompt and every step row.
template <class Visit>
void for_each_tokens(History& history, Visit visit) {
  for (Operation& operation : history.operations) {
    if (auto* create = std::get_if<Create>(&operation)) visit(create->match.prompt);
    if (auto* probe = std::get_if<Probe>(&operation)) visit(probe->prompt);
    if (auto* step = std::get_if<Step>(&operation)) {
      for (StepRow& row : step->rows) visit(row.tokens);
    }
  }
}

// Divides every length by a factor of the block size, so that the same blocks are involved.
void scale_down(History& history, int32_t factor) {
  const auto scale = [&](int32_t& tokens) {
    tokens = tokens / factor + (tokens % factor > 0 ? 1 : 0);
  };
  Config& config = history.config;
  scale(config.block_tokens);
  scale(config.max_model_len);
  for (GroupConfig& group : config.groups) {
    if (group.page_tokens % factor == 0) scale(group.page_tokens);
    if (group.chunk_tokens > 0) group.chunk_tokens = std::max(group.chunk_tokens / factor, 2);
    if (group.window_tokens > 0)
      group.window_tokens = (group.window_tokens + factor - 2) / factor + 1;
    scale(group.sink_tokens);
    if (is_paged(group) && config.block_tokens % group.page_tokens != 0)
      group.page_tokens = config.block_tokens;
  }
  for (Operation& operation : history.operations) {
    if (auto* resize = std::get_if<Resize>(&operation)) scale(resize->capacity_tokens);
    if (auto* commit = std::get_if<Commit>(&operation)) scale(commit->length_tokens);
    if (auto* create = std::get_if<Create>(&operation)) {
      if (create->match.limit != kMaxModelLen) scale(create->match.limit);
    }
  }
  for_each_tokens(history, [&](Tokens& tokens) {
    int32_t size = tokens.size();
    scale(size);
    tokens = Tokens(TokenRun{tokens.empty() ? 0 : tokens.runs().front().first / factor, size});
  });
  set_dense_strides(config);
}

void simplify_group(Variants& variants, int32_t index, const Config& config) {
  const auto group = [index](History& history) -> GroupConfig& {
    return history.config.groups[index];
  };
  const GroupConfig& shape = config.groups[index];
  if (is_paged(shape)) {
    variants.add([&](History& history) { group(history).page_tokens = config.rank_tokens(); });
  }
  variants.add([&](History& history) {
    GroupConfig& plain = group(history);
    plain.page_layout = PageLayout::kLinear;
    plain.fp8_format = Fp8Format::kE4m3fn;
    plain.layers = 1;
    plain.kv_heads = plain.head_bytes = plain.rope_bytes = 0;
    plain.value_bytes = plain.scale_bytes = 0;
    plain.heads_first = false;
    if (is_paged(plain) && plain.kind != GroupKind::kPooled) plain.latent_bytes = 4;
    if (plain.kind == GroupKind::kSsm) plain.state_bytes = 4;
  });
  variants.lower([&](History& history) -> int32_t& { return group(history).sink_tokens; }, 0);
  variants.lower([&](History& history) -> int32_t& { return group(history).window_tokens; }, 2);
  variants.lower([&](History& history) -> int32_t& { return group(history).chunk_tokens; }, 2);
  variants.lower([&](History& history) -> int32_t& { return group(history).ring_tokens; }, 1);
}

// Each step computes only what was accepted of it.
void without_drafts(History& history) {
  std::map<RequestId, StepRow*> drafting;
  const auto keep = [](StepRow& row, int32_t drafts) {
    row.tokens =
        row.tokens.slice(0, row.tokens.size() - std::exchange(row.draft_tokens, 0) + drafts);
  };
  for (Operation& operation : history.operations) {
    if (auto* step = std::get_if<Step>(&operation)) {
      for (StepRow& row : step->rows) {
        if (row.request && row.draft_tokens > 0) drafting[*row.request] = &row;
      }
    } else if (auto* accept = std::get_if<Accept>(&operation)) {
      if (const auto row = drafting.extract(accept->request))
        keep(*row.mapped(), accept->draft_tokens);
    }
  }
  for (const auto& [id, row] : drafting) keep(*row, 0);
}

void leave_out_features(Variants& variants, const History& history) {
  variants.add([](History& one) { one.queue = {}; });
  // With all work queued, dropping an operation moves no wait.
  if (history.queue.depth > 0)
    variants.add([](History& one) { one.queue.depth = kMostQueuedOperations; });
  for (uint64_t order = 0; order < std::min(history.queue.order, Queueing::kFixedOrders); ++order) {
    variants.add([&](History& one) { one.queue.order = order; });
  }
  if (history.config.ranks > 1)
    variants.add([](History& one) {
      one.config.ranks = one.config.interleave_tokens = 1;
      set_dense_strides(one.config);
    });
  variants.lower([](History& one) -> int32_t& { return one.config.interleave_tokens; }, 1);
  variants.add([](History& one) { one.config.partial_reuse = false; });
  variants.add([](History& one) { one.config.kv_events = false; });
  variants.add(without_drafts);
  variants.lower([](History& one) -> int32_t& { return one.config.draft_tokens; }, 0);
  for (int32_t pool = 0; pool < history.config.pool_count(); ++pool) {
    variants.lower([&](History& one) -> int32_t& { return one.config.pools[pool].host_blocks; }, 0);
  }
  variants.add([](History& one) {
    for (Operation& operation : one.operations) {
      if (auto* step = std::get_if<Step>(&operation)) step->settles = true;
    }
  });
  variants.add([](History& one) {
    for_each_tokens(one, [](Tokens& tokens) {
      Tokens plain;
      for (const TokenRun run : tokens.runs()) plain.append(run);
      tokens = plain;
    });
  });
}

// The next operation after `index` that is an `Op` and concerns the request.
template <class Op>
Op* next_of(History& history, size_t index, RequestId id) {
  for (++index; index < history.operations.size(); ++index) {
    Op* op = std::get_if<Op>(&history.operations[index]);
    if (op == nullptr) continue;
    if constexpr (std::is_same_v<Op, Step>) {
      if (std::ranges::count(op->rows, std::optional(id), &StepRow::request) > 0) return op;
    } else {
      if (op->request == id) return op;
    }
  }
  return nullptr;
}

// Takes tokens off a row, and as many off each later length of its request.
void shorten_row(History& history, size_t index, size_t row, int32_t size) {
  StepRow& own = std::get<Step>(history.operations[index]).rows[row];
  const int32_t removed = own.tokens.size() - size;
  own.tokens = own.tokens.slice(0, size);
  for (++index; index < history.operations.size(); ++index) {
    Operation& operation = history.operations[index];
    if (request_of(operation) != own.request) continue;
    if (std::holds_alternative<Close>(operation)) break;
    const auto lower = [&](int32_t& tokens) {
      tokens = tokens > removed ? tokens - removed : tokens;
    };
    if (auto* resize = std::get_if<Resize>(&operation)) lower(resize->capacity_tokens);
    if (auto* commit = std::get_if<Commit>(&operation)) lower(commit->length_tokens);
  }
}

void simplify_step(Variants& variants, const Step& step, size_t index, int32_t block_tokens) {
  const auto own = [index](History& history) -> Step& {
    return std::get<Step>(history.operations[index]);
  };
  variants.add([&](History& history) { own(history).settles = true; });
  for (size_t row = 0; row < step.rows.size(); ++row) {
    const auto drop_row = [&](History& history) {
      own(history).rows.erase(own(history).rows.begin() + static_cast<std::ptrdiff_t>(row));
    };
    variants.add(drop_row);
    const auto& [request, tokens, drafts] = step.rows[row];
    if (!request) continue;
    variants.lower(
        [&](History& history) -> int32_t& { return own(history).rows[row].draft_tokens; }, 0);
    // The request's next step can compute these tokens too.
    variants.add([&, id = *request](History& history) {
      Step* later = next_of<Step>(history, index, id);
      if (later == nullptr) return;
      Tokens& joined = std::ranges::find(later->rows, std::optional(id), &StepRow::request)->tokens;
      Tokens both = own(history).rows[row].tokens;
      both.append(joined);
      joined = both;
      drop_row(history);
    });
    std::vector<int32_t> sizes = below(tokens.size(), 0);
    if (tokens.size() > block_tokens) sizes.push_back(tokens.size() - block_tokens);
    for (const int32_t size : sizes) {
      variants.add([&](History& history) { shorten_row(history, index, row, size); });
    }
    variants.add([&](History& history) {
      Tokens& plain = own(history).rows[row].tokens;
      if (!plain.empty()) plain = Tokens(TokenRun{plain.runs().front().first, plain.size()});
    });
  }
}

void simplify_create(Variants& variants, const Create& create, size_t index) {
  const auto own = [index](History& history) -> Create& {
    return std::get<Create>(history.operations[index]);
  };
  for (const int32_t size : below(create.match.prompt.size(), 0)) {
    variants.add(
        [&](History& history) { own(history).match.prompt = create.match.prompt.slice(0, size); });
  }
  variants.add([&](History& history) { own(history).match.limit = kMaxModelLen; });
  variants.add([&](History& history) { own(history).match.scope = {}; });
  variants.add([&](History& history) { own(history).priority = kDefaultPriority; });
}

// None of them, then one at a time, and then that one made smaller.
std::vector<History> with_simpler_kernel_inputs(const History& history) {
  const std::vector<KernelInput>& inputs = history.kernel_inputs;
  std::vector<History> all;
  const auto add = [&](std::vector<KernelInput> kept) {
    all.push_back({history.config, history.operations, history.queue, std::move(kept)});
  };
  if (!inputs.empty()) add({});
  if (inputs.size() != 1) {
    for (const KernelInput& input : inputs) add({input});
    return all;
  }
  std::vector<Config> configs;
  for (History& one : with_simpler_config({inputs[0].config}))
    configs.push_back(std::move(one.config));
  for (KernelInput& smaller : smaller_inputs(inputs[0], configs)) add({std::move(smaller)});
  return all;
}

}  // namespace

std::vector<History> with_smaller_pool(const History& history) {
  Variants variants(history);
  for (int32_t pool = 0; pool < history.config.pool_count(); ++pool) {
    const PoolConfig& config = history.config.pools[pool];
    const int32_t size = config.num_blocks - config.first_block;
    std::set<int32_t> sizes;
    for (const int32_t smaller : below(size, 1)) sizes.insert(smaller);
    for (int32_t smaller = 1; smaller < std::min(size, 12); ++smaller) sizes.insert(smaller);
    for (const int32_t smaller : sizes) {
      variants.add(
          [&](History& one) { one.config.pools[pool].num_blocks = config.first_block + smaller; });
    }
  }
  return variants.take();
}

std::vector<History> with_simpler_config(const History& history) {
  const Config& config = history.config;
  Variants variants(history);
  leave_out_features(variants, history);
  for (int32_t group = 0; group < config.group_count(); ++group) {
    variants.add([&](History& one) { remove_group(one.config, group); });
  }
  for (int32_t factor = config.block_tokens; factor > 1; --factor) {
    if (config.block_tokens % factor == 0 && config.ranks == 1)
      variants.add([&](History& one) { scale_down(one, factor); });
  }
  for (int32_t pool = 0; pool < config.pool_count(); ++pool) {
    variants.add([&](History& one) {
      PoolConfig& own = one.config.pools[pool];
      own.num_blocks -= std::exchange(own.first_block, 0);
    });
  }
  for (int32_t group = 0; group < config.group_count(); ++group)
    simplify_group(variants, group, config);
  variants.add([](History& one) { set_dense_strides(one.config); });
  variants.add([](History& one) {
    for (Operation& operation : one.operations) {
      if (auto* create = std::get_if<Create>(&operation)) create->match.scope = {};
    }
  });
  variants.lower([](History& one) -> int32_t& { return one.config.max_requests; }, 1);
  variants.lower([](History& one) -> int32_t& { return one.config.max_model_len; }, 1);
  std::vector<History> all = with_simpler_kernel_inputs(history);
  for (History& one : variants.take()) all.push_back(std::move(one));
  for (History& one : with_smaller_pool(history)) all.push_back(std::move(one));
  return all;
}

std::vector<History> with_simpler_operation(const History& history, size_t index) {
  Variants variants(history);
  const auto own = [index](History& one) -> Operation& { return one.operations[index]; };
  std::visit(
      Overloaded{
          [&](const Create& create) { simplify_create(variants, create, index); },
          [&](const Step& step) {
            simplify_step(variants, step, index, history.config.block_tokens);
          },
          [&](const Resize& resize) {
            // One resize can do for two.
            variants.add([&](History& one) {
              Resize* later = next_of<Resize>(one, index, resize.request);
              if (later == nullptr) return;
              own(one) = *later;
              std::erase_if(one.operations,
                            [&](const Operation& op) { return std::get_if<Resize>(&op) == later; });
            });
            variants.lower(
                [&](History& one) -> int32_t& {
                  return std::get<Resize>(own(one)).capacity_tokens;
                },
                0);
          },
          [&](const Commit& /*commit*/) {
            variants.add([&](History& one) { std::get<Commit>(own(one)).final = false; });
            variants.lower(
                [&](History& one) -> int32_t& { return std::get<Commit>(own(one)).length_tokens; },
                0);
          },
          [&](const Accept& accept) {
            // Both release locks, and a close needs no step before it.
            variants.add([&](History& one) { own(one) = Close{accept.request}; });
            variants.lower(
                [&](History& one) -> int32_t& { return std::get<Accept>(own(one)).draft_tokens; },
                0);
          },
          [&](const FailAllocation& /*failure*/) {
            variants.lower(
                [&](History& one) -> int32_t& { return std::get<FailAllocation>(own(one)).after; },
                0);
          },
          [](const auto& /*other*/) {}},
      history.operations[index]);
  return variants.take();
}

}  // namespace kvproof::properties
