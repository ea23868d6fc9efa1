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

}  // namespace

std::string Worker::place_words(const Live& live, int32_t group, int32_t position) const {
  const Group& declared = declaration_.groups[group];
  return StrCat(
      live.name(), ", group ", properties::quoted(declared.name), ", position ", position,
      is_paged(declared.kind) ? StrCat(", table column ", position / declared.block_tokens) : "");
}

std::string Worker::block_words(int32_t pool, int32_t block, const Live* reader) const {
  const Origin origin = pools_[pool].memory.origin(block);
  if (origin.group < 0) {
    return StrCat("block ", block, origin.is_copy ? ", which was cleared" : ", never written");
  }
  const Group& group = declaration_.groups[origin.group];
  const bool is_foreign =
      reader != nullptr && origin.scope != static_cast<uint32_t>(reader->scope_digest());
  return StrCat("block ", block, origin.is_copy ? ", a copy of one" : ",", " last written by r",
                origin.request, " in step ", origin.step, " with ",
                is_paged(group.kind) ? StrCat("positions ", origin.start, "..", origin.end - 1)
                                     : StrCat("its state after ", origin.end, " tokens"),
                group_count() > 1 ? " of " + properties::quoted(group.name) : "",
                is_foreign ? ", under another salt or adapter" : "");
}

void Worker::report(const char* rule, int32_t group, std::string detail) const {
  const bool tells_apart = group != kNoGroup && group_count() > 1;
  throw Broken{.rule = rule,
               .detail = std::move(detail),
               .place = tells_apart ? "group " + declaration_.groups[group].name : ""};
}

void Worker::report_no_block(int32_t group, const std::string& place, int32_t block) const {
  report("MGR-2", group,
         mismatch(
             place, StrCat("one of the pool's ", num_blocks_, " blocks"),
             StrCat("block ", block, block == declaration_.null_block ? ", the null block" : "")));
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
                                   place_words(*live, group, static_cast<int32_t>(position)))};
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
