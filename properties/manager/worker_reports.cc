// How the worker words what it finds.
#include <algorithm>

#include "base/words.h"
#include "properties/manager/worker.h"

namespace kvproof::managers {

using absl::StrCat;
using properties::mismatch;

namespace {

// `capacity` is what the manager called free when it was new.
std::string free_count_words(int32_t pool, int64_t needed, int64_t capacity, int64_t free) {
  if (needed <= capacity) {
    return mismatch(StrCat("pool ", pool, ", where requests need ", needed, " of ", capacity,
                           capacity == 1 ? " block" : " blocks"),
                    StrCat("at most ", capacity - needed, " free"), StrCat(free));
  }
  return mismatch(StrCat("pool ", pool, " has handed out more blocks than it had"),
                  StrCat("free_blocks() of the new manager to be at least ", needed,
                         ", which requests now need"),
                  StrCat(capacity));
}

// To follow a block's id.
const char* way_words(Way way) {
  constexpr const char* kWords[] = {",",
                                    ", a copy of one",
                                    ", a transfer of one",
                                    ", from another engine,",
                                    ", spoilt by a transfer that failed, of one",
                                    ", spoilt by a transfer that raced a step in flight, and"};
  return kWords[static_cast<int>(way)];
}

}  // namespace

std::string Worker::place_words(const Spot& spot) const {
  const Group& declared = declaration_.groups[spot.group];
  return StrCat(
      spot.live.name(), ", group ", properties::quoted(declared.name), ", position ", spot.position,
      is_paged(declared.kind) ? StrCat(", table column ", spot.position / declared.block_tokens)
                              : "");
}

std::string Worker::block_words(int32_t pool, int32_t block) const {
  const Origin origin = pools_[pool].memory.origin(block);
  if (origin.group < 0) {
    return StrCat("block ", block,
                  origin.way == Way::kStep   ? ", never written"
                  : origin.way == Way::kCopy ? ", which was cleared"
                                             : StrCat(way_words(origin.way), " never written"));
  }
  const Group& group = declaration_.groups[origin.group];
  return StrCat("block ", block, way_words(origin.way), " last written by r", origin.request,
                " in step ", origin.step, " with ",
                group.kind != GroupKind::kSsm
                    ? StrCat("positions ", origin.start, "..", origin.end - 1)
                    : StrCat("its state after ", origin.end, " tokens"),
                group_count() > 1 ? " of " + properties::quoted(group.name) : "");
}

std::string Worker::block_words(const Spot& reader, int32_t block) const {
  const Group& declared = declaration_.groups[reader.group];
  const Origin origin = pools_[declared.pool].memory.origin(block);
  const bool is_foreign =
      origin.group >= 0 &&
      origin.scope != static_cast<uint32_t>(reader.live.scope_digest(origin.end));
  return StrCat(block_words(declared.pool, block), !is_foreign ? ""
                                                   : declaration_.images
                                                       ? ", under another salt, adapter or image"
                                                       : ", under another salt or adapter");
}

std::string Worker::no_block_words(int32_t block) const {
  return StrCat("block ", block, block == declaration_.null_block ? ", the null block" : "");
}

void Worker::report(const char* rule, const Spot& spot, int32_t block, const std::string& expected,
                    const std::string& found) {
  const Group& declared = declaration_.groups[spot.group];
  const int32_t column = is_paged(declared.kind) ? spot.position / declared.block_tokens : -1;
  differences_ = {{{StrCat("cell:", spot.live.request.id, ":", spot.group, ":", column),
                    StrCat("block:", declared.pool, ":", block)},
                   place_words(spot),
                   expected,
                   found}};
  throw Broken{.rule = rule,
               .detail = mismatch(place_words(spot), expected, found),
               .place = group_count() > 1 ? "group " + declared.name : ""};
}

void Worker::report_no_block(const Spot& spot, int32_t block) {
  report("MGR-2", spot, block, StrCat("one of the pool's ", limits_.num_blocks, " blocks"),
         no_block_words(block));
}

void Worker::report_wrong_cell(const Spot& spot, int32_t block, Stamp found) {
  const bool lacks_cell =
      found == kUnwritten && pool_of(spot.group).memory.origin(block).group == spot.group;
  const bool is_drafters = declaration_.groups[spot.group].drafter;
  report("MGR-4", spot, block,
         StrCat("what its first ", spot.position + 1, " tokens give",
                is_drafters ? ", with the one after them" : ""),
         StrCat(lacks_cell ? "nothing in that cell of " : "", block_words(spot, block)));
}

void Worker::report_too_many_free(int32_t pool, std::span<Live* const> running) {
  const Memory& memory = pools_[pool].memory;
  const auto list = free_list(pool);
  absl::flat_hash_set<int32_t> listed;
  for (const int32_t block : list.value_or(Table())) {
    if (listed.insert(block).second) continue;
    throw Broken{"MGR-6", StrCat("pool ", pool, " has twice among its free ones ",
                                 block_words(pool, block))};
  }
  for (const Live* live : running) {
    for (int32_t group = 0; group < group_count(); ++group) {
      const Table& held = live->holdings[group].blocks;
      const auto found =
          std::ranges::find_if(held, [&](int32_t id) { return listed.contains(id); });
      if (declaration_.groups[group].pool != pool || found == held.end()) continue;
      const auto position = (found - held.begin()) * declaration_.groups[group].block_tokens;
      throw Broken{"MGR-6", StrCat("block ", *found, " is free, but needed by ",
                                   place_words({*live, group, static_cast<int32_t>(position)}))};
    }
  }
  for (const int32_t block : list.value_or(Table())) {
    if (memory.holders(block) == 0) continue;
    throw Broken{"MGR-6", StrCat("free, but needed by this step, is ", block_words(pool, block))};
  }
  const int64_t needed = memory.held_count();
  throw Broken{"MGR-6", free_count_words(pool, needed, pools_[pool].capacity, free_blocks(pool))};
}

void Worker::report_leak() {
  int32_t pool = 0;
  while (pool + 1 < std::ssize(pools_) && free_blocks(pool) == pools_[pool].capacity) ++pool;
  std::string detail =
      mismatch(StrCat("pool ", pool), StrCat(pools_[pool].capacity, " free blocks, as at first"),
               StrCat(free_blocks(pool)));
  if (auto list = free_list(pool)) {
    std::ranges::sort(*list);
    Table lost;
    std::ranges::set_difference(pools_[pool].memory.written_blocks(), *list,
                                std::back_inserter(lost));
    if (!lost.empty()) detail += "\nnot free is " + block_words(pool, lost[0]);
  }
  throw Broken{"MGR-7", detail};
}

}  // namespace kvproof::managers
