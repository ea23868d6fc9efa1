#include "properties/cache/explorer/state_key.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "model/blocks.h"
#include "model/operations.h"

namespace kvproof::explorer {
namespace {

using model::Block;
using model::Cache;

// One byte each. Every list is written after its length, so no key can be read in two ways.
template <class... Numbers>
void put(std::string& out, Numbers... numbers) {
  (out.push_back(static_cast<char>(numbers)), ...);
}

std::string path_of(const Tokens& tokens) {
  std::string path;
  for (const TokenRun run : tokens.runs()) {
    for (int32_t at = 0; at < run.count; ++at) put(path, run.first + at);
  }
  return path;
}

// A request, and what no renaming changes of it.
struct Member {
  RequestId id;
  const model::Request* request;
  std::string shape;
  std::string path;
};

std::string shape_of(const Cache& cache, RequestId id, const Orphans& orphans) {
  const model::Request& request = cache.requests.at(id);
  const auto gives_way_earlier = [&](const auto& other) {
    return !other.second.active && other.second.suspended_at < request.suspended_at;
  };
  const bool gives_way = !request.active && cache.config.has_host_tier();
  std::string shape;
  put(shape, request.active, request.committing, request.has_resumed, request.leaving,
      request.priority, request.committed_tokens, request.history.size(), request.drafts.size(),
      request.capacity_tokens, orphans.contains(id) ? orphans.at(id).value : -1,
      gives_way ? std::ranges::count_if(cache.requests, gives_way_earlier) : 0,
      request.blocks.size());
  for (const auto& [place, block] : request.blocks) {
    put(shape, place.ordinal.value, place.group, place.beside,
        model::tier_of(cache.config, place.group, block));
    if (place.is_retired()) put(shape, request.readers.at(place));
  }
  return shape;
}

// Something that lies at the end of a token sequence: a published block, or a request.
struct Mark {
  std::string path;
  std::string label;

  friend auto operator<=>(const Mark&, const Mark&) = default;
};

// The sorted marks as a trie. Sorting each node's children by their contents forgets their tokens.
std::string trie_of(std::span<const Mark> marks, size_t depth, bool keeps_tokens) {
  const auto ends_here = [&](const Mark& mark) { return mark.path.size() == depth; };
  std::string out;
  put(out, std::ranges::count_if(marks, ends_here));
  auto next = marks.begin();
  for (; next != marks.end() && ends_here(*next); ++next) out += next->label;
  std::vector<std::string> children;
  while (next != marks.end()) {
    const char token = next->path[depth];
    const auto end = std::find_if(next, marks.end(),
                                  [&](const Mark& mark) { return mark.path[depth] != token; });
    children.push_back(trie_of({next, end}, depth + 1, keeps_tokens));
    if (keeps_tokens) put(children.back(), token);
    next = end;
  }
  std::ranges::sort(children);
  put(out, children.size());
  for (const std::string& child : children) out += child;
  return out;
}

// A block that a request names is known by the first to name it, and any other by its place in the
// order of eviction.
void mark_published(const Cache& cache, std::span<const Block> named, std::vector<Mark>& marks) {
  constexpr int32_t kDroppable = -1;
  using Age = std::tuple<int32_t, Tier, int32_t, int64_t>;
  std::vector<std::pair<Age, size_t>> droppable;
  for (const auto& [key, published] : cache.published) {
    const Block block{model::pool_of(cache.config, key.group), published.block};
    const Tier tier = model::tier_of(cache.config, key.group, block.id);
    const auto name = std::ranges::find(named, block);
    if (name == named.end()) {
      droppable.emplace_back(Age{block.pool, tier, published.priority, published.released_at},
                             marks.size());
    }
    put(marks.emplace_back(Mark{path_of(key.prefix.tokens)}).label, key.group, tier,
        published.priority, name == named.end() ? kDroppable : name - named.begin());
  }
  std::ranges::sort(droppable);
  for (size_t rank = 0; rank < droppable.size(); ++rank) {
    put(marks[droppable[rank].second].label, rank);
  }
}

// With the requests named by their places in `members`.
std::string key_in_order(const Cache& cache, std::span<const Member> members) {
  constexpr int32_t kNoGroup = -1;
  std::string key;
  std::vector<Block> named;
  std::vector<Mark> marks;
  marks.reserve(members.size() + cache.published.size());
  put(key, cache.allocations_before_failure.value_or(-1), members.size());
  for (size_t at = 0; at < members.size(); ++at) {
    const Member& member = members[at];
    key += member.shape;
    for (const auto& [place, id] : member.request->blocks) {
      const Block block{model::pool_of(cache.config, place.group), id};
      const auto name = std::ranges::find(named, block);
      put(key, name - named.begin());
      if (name == named.end()) named.push_back(block);
    }
    if (member.request->committing) put(marks.emplace_back(Mark{member.path}).label, kNoGroup, at);
  }
  put(key, cache.unsettled_steps.size());
  for (const std::vector<StepRow>& step : cache.unsettled_steps) {
    put(key, step.size());
    for (const StepRow& row : step) {
      put(key, std::ranges::find(members, row.request, &Member::id) - members.begin(),
          row.tokens.size(), row.draft_tokens);
    }
  }
  mark_published(cache, named, marks);
  std::ranges::sort(marks);
  return key + trie_of(marks, 0, cache.config.partial_reuse);
}

// The next order of the members that keeps their shapes sorted, or false after the last.
bool reorder_equal_shapes(std::span<Member> members) {
  for (auto first = members.begin(); first != members.end();) {
    const auto end = std::ranges::upper_bound(members, first->shape, {}, &Member::shape);
    if (std::ranges::next_permutation(first, end, {}, &Member::id).found) return true;
    first = end;
  }
  return false;
}

}  // namespace

std::string state_key(const Cache& cache, const Orphans& orphans) {
  std::vector<Member> members;
  members.reserve(cache.requests.size());
  for (const auto& [id, request] : cache.requests) {
    members.push_back({id, &request, shape_of(cache, id, orphans),
                       path_of(request.history) + path_of(model::tokens_ahead(cache, id))});
  }
  std::ranges::sort(members, {}, [](const Member& one) { return std::tie(one.shape, one.id); });
  std::string least = key_in_order(cache, members);
  while (reorder_equal_shapes(members)) least = std::min(least, key_in_order(cache, members));
  return least;
}

}  // namespace kvproof::explorer
