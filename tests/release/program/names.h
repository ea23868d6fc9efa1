// Compiles only while the public headers have every name of release 0.1.0. Designated initializers
// also hold the fields of a struct to their order.
#pragma once

#include <kvproof/check_kernel.h>
#include <kvproof/check_manager.h>
#include <kvproof/commands.h>
#include <kvproof/config.h>
#include <kvproof/conventions.h>
#include <kvproof/entry_format.h>
#include <kvproof/manager.h>
#include <kvproof/operation.h>
#include <kvproof/subject.h>
#include <kvproof/tokens.h>
#include <kvproof/units.h>

#include <tuple>
#include <type_traits>

namespace kvproof {

static_assert(kMaxModelLen >= 1 << 24 && kMaxBlockTokens >= 1 << 16 && kMaxRequests >= 1 << 16);
static_assert(kMaxGroups >= 64 && kMaxEntryTokens >= 128 && kMaxDraftTokens >= 1024);
static_assert(kMaxRanks >= 64 && kMaxKvHeads >= 1024 && kMaxUnsettledSteps >= 16);
static_assert(kMaxStrideBytes >= 1 << 30 && kMaxTableCells >= 1 << 30);
static_assert(kDefaultPriority == 35 && kMaxPriority == 100 && kPaddingRow == -1 && kRetired == 1);
static_assert(kEntryChannels == 128 && kEntryBytes == 132);
static_assert(kBadBlockOrdinal == OrdinalOf<int32_t>{-1} && kNoBlock == BlockIdOf<int32_t>{-1});
static_assert(kBadPageIndex == PageIndexOf<int32_t>{-1} && kNoSlot == SlotOf<int64_t>{-1});
static_assert(std::is_same_v<std::tuple<Position, Entry, Column, ByteOffset, Token>,
                             std::tuple<PositionOf<int32_t>, EntryOf<int32_t>, ColumnOf<int32_t>,
                                        ByteOffsetOf<int64_t>, int32_t>>);

// Later alternatives come after these.
template <class... First>
constexpr bool kOperationsStartWith = []<size_t... kAt>(std::index_sequence<kAt...>) {
  return (std::is_same_v<std::variant_alternative_t<kAt, Operation>, First> && ...);
}(std::index_sequence_for<First...>{});
static_assert(kOperationsStartWith<Create, Probe, Resume, Suspend, Resize, Step, Settle, Commit,
                                   StopCommitting, Close, Accept, Fork, Prefetch, FailAllocation>);

inline auto enumerators() {
  using enum Dtype;
  using managers::Ending;
  using managers::Reuse;
  return std::tuple{std::array{kInt32, kInt64, kUint8, kFloat16, kBfloat16, kFloat32, kFloat8E4m3fn,
                               kFloat8E4m3fnuz},
                    std::array{GroupKind::kFull, GroupKind::kWindow, GroupKind::kPooled,
                               GroupKind::kRing, GroupKind::kSsm},
                    std::array{Outcome::kOk, Outcome::kOutOfMemory, Outcome::kBrokenPrecondition,
                               Outcome::kFailedCheck},
                    std::array{Fp8Format::kE4m3fn, Fp8Format::kE4m3fnuz},
                    std::array{PageLayout::kLinear, PageLayout::kTiled},
                    std::array{kTiers[0], Tier::kDevice, Tier::kHost},
                    std::array{KvEvent::Kind::kStored, KvEvent::Kind::kRemoved},
                    std::array{Reuse::kNothing, Reuse::kFinishedPrompts, Reuse::kComputedTokens},
                    std::array{Ending::kFinished, Ending::kPreempted, Ending::kAborted}};
}

// clang-format off
inline auto config_fields() {
  return std::tuple{
      PoolConfig{.num_blocks = 1, .first_block = 0, .stride_bytes = {1}, .host_blocks = 0},
      GroupConfig{.name = "", .kind = {}, .layers = 1, .pool = 0, .tensor = 0, .page_tokens = 1,
                  .kv_heads = 0, .head_bytes = 0, .heads_first = false, .latent_bytes = 0,
                  .rope_bytes = 0, .window_tokens = 0, .sink_tokens = 0, .entry_tokens = 0,
                  .fp8_format = {}, .page_layout = {}, .rides_on = 0, .ring = 0, .ring_tokens = 0,
                  .state_bytes = 0},
      Config{.block_tokens = 1, .max_model_len = 1, .max_requests = 1, .draft_tokens = 0,
             .deep_checks = false, .pools = {}, .groups = {}, .partial_reuse = false,
             .kv_events = false, .ranks = 1, .interleave_tokens = 1},
      &PoolConfig::tier_of, &PoolConfig::first_in, &PoolConfig::blocks_in, &Config::has_host_tier,
      &Config::rank_tokens, &Config::group_count, &Config::pool_count,
      is_paged(GroupKind::kFull), is_paged(GroupConfig{}), Bf16{.bits = 0}};
}

inline auto operation_fields(RequestId id) {
  return std::tuple{
      TokenRun{.first = 0, .count = 1}, Item{.position = 0, .digest = ItemDigest{}},
      Prefix{.tokens = {}, .scope = Scope{.salt = 1, .adapter = 1}},
      Create{.request = id, .match = Probe{.prompt = {}, .scope = {}, .limit = 1}, .priority = 0},
      Resume{.request = id}, Suspend{.request = id}, Resize{.request = id, .capacity_tokens = 0},
      Step{.rows = {StepRow{.request = id, .tokens = {}, .draft_tokens = 0}}, .settles = true},
      Commit{.request = id, .length_tokens = 0, .final = false}, StopCommitting{.request = id},
      Close{.request = id}, Accept{.request = id, .draft_tokens = 0},
      Fork{.request = id, .child = id}, Prefetch{.request = id}, FailAllocation{.after = 0},
      Result{.outcome = {}, .hit_tokens = 0, .detail = ""},
      Result::hit(1), Result::out_of_memory(""), Result::broken_precondition(""),
      &Tokens::size, &Tokens::empty, &Tokens::runs, &Tokens::items, &Tokens::slice,
      &Tokens::starts_with, &Tokens::common_prefix, &Tokens::flatten};
}

inline auto subject_fields() {
  return std::tuple{
      TableUpdate{.group = 0, .table_row = 0, .ordinal = Ordinal{0}, .block = BlockId{0}},
      BlockCopy{.group = 0, .source = kNoBlock, .destination = kNoBlock},
      BatchRow{.table_row = 0, .first_position = Position{0}, .token_count = 0, .draft_tokens = 0},
      KvEvent{.kind = {}, .node = 0, .group = 0, .tier = {}, .parent = 0, .scope = {}, .tokens = {}},
      Commands{.batch = {}, .offloads = {}, .onboards = {}, .table_updates = {}, .copies = {},
               .events = {}},
      BlockUse{.group = 0, .ordinal = Ordinal{0}, .beside = 0, .block = kNoBlock, .locked = false},
      RequestView{.table_row = 0, .active = false, .committing = false, .committed_tokens = 0,
                  .history_tokens = 0, .capacity_tokens = 0, .blocks = {}, .ahead_tokens = 0,
                  .has_resumed = false},
      PoolView{.free_blocks = 0, .droppable = {}},
      CacheView{.requests = {}, .tree = {}, .pools = {}, .host_pools = {}},
      &Commands::has_device_work, &Commands::empty, &CacheView::pools_in};
}

inline auto kernel_fields() {
  return std::tuple{
      Array{.address = nullptr, .dtype = {}, .shape = {1}, .strides = {1}},
      Conventions{.pad_slot = -1, .null_block = 0, .index_dtype = {}, .position_dtype = {},
                  .slot_dtype = {}, .kv_dtype = {}, .fp8_format = {}, .fp8_limit = 0.5,
                  .heads_first = false, .joint_kv = false, .page_layout = {}, .page_tokens = {1},
                  .entry_tokens = {1}, .ring_tokens = {1}, .window_tokens = {1}, .kv_heads = {1},
                  .queries_per_kv_head = {1}, .head_sizes = {1}, .latent_sizes = {1},
                  .rope_sizes = {1}, .topk_widths = {1}, .empty_rows = true, .padded_tokens = true,
                  .padded_strides = true, .stale_cells = true, .unowned_nans = true,
                  .unaligned_chunks = true, .indirect_rows = false, .max_model_len = 1,
                  .max_step_tokens = 1, .max_slots = 1, .max_cache_bytes = 1, .draft_tokens = {1},
                  .ranks = {1}, .interleave_tokens = {1}},
      KernelOptions{.cases = 1, .seed = 0, .memory = nullptr, .poisoned_zones = true,
                    .shrink_time = std::chrono::milliseconds(1)},
      KernelReport{.rule = "", .text = "", .cases = 0, .reached = {{"", 1}}},
      Arguments({}, {}), &Arguments::array, &Arguments::real};
}

inline auto manager_fields() {
  namespace m = managers;
  return std::tuple{
      m::Limits{.num_blocks = 0, .max_requests = 0, .max_model_len = 0, .max_step_tokens = 0},
      m::Group{.name = "", .kind = {}, .block_tokens = 0, .window_tokens = 0, .sink_tokens = 0,
               .pool = 0},
      m::Declaration{.groups = {}, .null_block = -1, .chunk_alignment = 1,
                     .aborts_scheduled = false, .aborts_executing = false, .reuses = {},
                     .hit_alignment = 0, .hold_back_tokens = 0, .draft_tokens = 0, .forks = false,
                     .salts = false, .adapters = false, .events = false},
      m::Request{.id = 0, .scope = {}, .priority = 0, .tokens = {1}, .prompt_tokens = 0,
                 .computed_tokens = 0, .drafts = {1}, .is_finished = false},
      m::States{.source = 0, .saves = {{1, 1}}}, m::Copy{.pool = 0, .source = 0, .destination = 0},
      m::Event{.is_stored = true, .key = 0, .parent = 0, .tokens = {1}},
      m::SchedulerAdapter::Batch{.rows = {{.request = 0, .start = 0, .end = 0}}, .preempted = {1}},
      m::Options{.operations = 1, .seed = 0, .context_tokens = 0, .live_requests = 0,
                 .pool_blocks = 0, .shrink_time = std::chrono::milliseconds(1), .out = "",
                 .replay = ""},
      m::Report{.rule = "", .text = "", .file = "", .operations = 0, .reached = {{"", 1}}}};
}
// clang-format on

// Each interface as a user implements it. One that gains a pure method makes these abstract.
struct EveryHook : managers::SchedulerAdapter {
  managers::Declaration declaration() const override;
  std::vector<std::vector<int32_t>> tables(const managers::Request&) override;
  int64_t free_blocks(int32_t) override;
  void free(const managers::Request&, managers::Ending) override;
  void begin_step() override;
  std::vector<managers::Copy> copies() override;
  void commit(const managers::Request&) override;
  void end_step() override;
  std::optional<std::vector<int32_t>> free_list(int32_t) override;
  managers::States states(const managers::Request&, int32_t, int32_t) override;
  bool fork(const managers::Request&, const managers::Request&) override;
  std::vector<managers::Event> events() override;
  void add(const managers::Request&) override;
  Batch schedule() override;
};

struct OwnSubject : Subject {
  Result apply(const Operation&) override;
  const Commands& commands() const override;
  CacheView view() const override;
};

struct OwnMemory : KernelMemory {
  void* allocate(int64_t) override;
  void release(void*) noexcept override;
  void upload(void*, const void*, int64_t) override;
  void download(void*, const void*, int64_t) override;
  void wait() override;
};

static_assert(!std::is_abstract_v<EveryHook> && !std::is_abstract_v<OwnSubject> &&
              !std::is_abstract_v<OwnMemory>);

}  // namespace kvproof
