#include "kvproof/manager.h"

#include <benchmark/benchmark.h>

#include <chrono>
#include <cstdlib>
#include <fstream>
#include <random>

#include "bench/benchmarks.h"
#include "cli/trace_file.h"
#include "properties/cache/workload.h"
#include "properties/histories/presets.h"

namespace kvproof::bench {
namespace {

using Clock = std::chrono::steady_clock;

constexpr int32_t kBlockTokens = 16;

Config full_attention(int32_t blocks) {
  return {.block_tokens = kBlockTokens,
          .max_model_len = 262'144,
          .max_requests = 256,
          .pools = {{.num_blocks = blocks, .stride_bytes = {int64_t{16} * kBlockTokens}}},
          .groups = {{.name = "attention", .page_tokens = kBlockTokens, .latent_bytes = 16}}};
}

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// Unlike getrusage's, this peak is not inherited from the parent.
double peak_megabytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  double kilobytes = 0;
  status >> kilobytes;
  return kilobytes / 1024;
}

void must(const Result& result) {
  if (!result.ok()) throw std::logic_error("refused: " + std::string(result.detail));
}

void prefill(Subject& manager, RequestId id, const Tokens& prompt, int32_t capacity_tokens) {
  const Result created = manager.apply(Create{id, {prompt, {}, prompt.size() - 1}});
  must(created);
  must(manager.apply(Resume{id}));
  must(manager.apply(Resize{id, capacity_tokens}));
  must(manager.apply(Step{{{id, prompt.slice(created.hit_tokens, prompt.size())}}}));
  must(manager.apply(Commit{id, prompt.size()}));
}

// The memory is right only for the first of these in a process.
void trace(benchmark::State& state, const std::string& file) {
  const auto requests = cli::read_trace_file(file, {}, {});
  const double before = peak_megabytes();
  double tokens = 0;
  for (const auto& request : requests) tokens += request.prompt.size();
  std::vector<double> seconds;
  while (state.KeepRunning()) {
    properties::SerialServer server(full_attention(static_cast<int32_t>(state.range())));
    for (const auto& request : requests) server.serve(request);
    const properties::Served& served = server.served();
    state.SetIterationTime(seconds.emplace_back(served.manager_seconds));
    state.counters["hit_tokens"] = static_cast<double>(served.hit_tokens);
    if (seconds.size() == 1) state.counters["megabytes"] = peak_megabytes() - before;
  }
  std::ranges::sort(seconds);
  state.counters["tokens_per_second"] = tokens / seconds[seconds.size() / 2];
}

// All that an engine asks for one token of 256 requests: room for those that begin a block, the
// step, and a commit of those that end one. They are spread evenly over a block.
void decode_step(benchmark::State& state, const Config& config) {
  constexpr int32_t kRequests = 256;
  const int32_t size = config.block_tokens;
  const auto manager = make_manager(config);
  // As on a server that has run for a while, the pool is full, and every new block evicts one.
  for (int32_t used = 0; used < config.pools[0].num_blocks; used += 100) {
    prefill(*manager, RequestId{0}, Tokens(TokenRun{1 + used, 100 * size}), 100 * size);
    must(manager->apply(Close{RequestId{0}}));
  }
  std::mt19937 random(1);
  std::vector<int32_t> lengths;
  Operation operation = Step{};
  std::vector<StepRow>& rows = std::get<Step>(operation).rows;
  for (int32_t request = 0; request < kRequests; ++request) {
    // They share all but their last tokens, so that any context fits.
    Tokens prompt(TokenRun{0, static_cast<int32_t>(state.range())});
    prompt.append(TokenRun{request << 12U, 1 + request * size / kRequests});
    prefill(*manager, RequestId{request}, prompt, (prompt.size() + size - 1) / size * size);
    lengths.push_back(prompt.size());
    rows.push_back({RequestId{request}});
  }
  int64_t allocations = 0;
  std::vector<Operation> before;
  std::vector<Operation> after;
  for (int32_t step = 0; state.KeepRunning(); ++step) {
    before.clear();
    after.clear();
    for (int32_t request = 0; request < kRequests; ++request) {
      int32_t& length = lengths[request];
      rows[request].tokens = {static_cast<Token>(random() % 150'000)};
      if (length % size == 0) before.emplace_back(Resize{RequestId{request}, length + size});
      if (++length % size == 0) after.emplace_back(Commit{RequestId{request}, length});
    }
    const int64_t count = allocation_count();
    const Clock::time_point start = Clock::now();
    for (const Operation& resize : before) must(manager->apply(resize));
    must(manager->apply(operation));
    for (const Operation& commit : after) must(manager->apply(commit));
    state.SetIterationTime(seconds_since(start));
    // The first batch of a size makes room for itself.
    if (step > 0) allocations += allocation_count() - count;
  }
  state.counters["allocations"] = static_cast<double>(allocations);
  if (allocations > 0) state.SkipWithError("a decode step allocated");
}

// A whole request under a node with so many children, of which it evicts one or hits one.
void request_among_siblings(benchmark::State& state) {
  const auto children = static_cast<int32_t>(state.range());
  const auto manager = make_manager(full_attention(children + 2));
  const auto serve = [&](Token first) {
    Tokens prompt(TokenRun{0, kBlockTokens});
    prompt.append(TokenRun{first, kBlockTokens + 1});
    prefill(*manager, RequestId{0}, prompt, prompt.size());
    must(manager->apply(Close{RequestId{0}}));
  };
  for (Token first = 0; first < children; ++first) serve(first);
  std::mt19937 random(1);
  while (state.KeepRunning()) serve(static_cast<Token>(random() % (size_t{2} * children)));
}

}  // namespace

void register_manager() {
  using benchmark::RegisterBenchmark;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  if (const char* data = std::getenv("KVPROOF_DATA")) {
    const std::string file = std::string(data) + "/traces/mooncake_conversation_trace.jsonl";
    auto* traced = RegisterBenchmark("manager/trace", trace, file);
    traced->Arg(32'000)->Arg(320'000)->Arg(3'200'000)->UseManualTime()->Iterations(5);
  }
  for (const auto& [name, config] :
       {std::pair("manager/decode_step/glm", *properties::find_preset("glm-5.3-flash")),
        std::pair("manager/decode_step/full", full_attention(100'000))}) {
    auto* step = RegisterBenchmark(name, decode_step, config);
    step->Arg(1280)->Arg(128'000)->UseManualTime()->Iterations(5000)->Unit(benchmark::kMicrosecond);
  }
  RegisterBenchmark("manager/siblings", request_among_siblings)->Arg(10)->Arg(1000)->Arg(100'000);
}

}  // namespace kvproof::bench
