#include "properties/cache/workload.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>
#include <vector>

#include "impl/manager_subject.h"

namespace kvproof::properties {
namespace {

constexpr int32_t kMostRunning = 16;
constexpr int32_t kStepTokens = 8192;
constexpr int32_t kMostDecodeSteps = 8;
constexpr Token kFirstOutputToken = 1 << 30;

template <class Work>
auto timed(double& seconds, Work work) {
  const auto start = std::chrono::steady_clock::now();
  const auto result = work();
  seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  return result;
}

// The hit, unless the request was refused.
std::optional<int32_t> serve_alone(impl::CacheManager& manager, int32_t block_tokens,
                                   int32_t chunk_tokens, std::span<const Token> prompt,
                                   const Scope& scope) {
  const RequestId id{0};
  const auto length = static_cast<int32_t>(prompt.size());
  const Result match = manager.create(id, {prompt}, scope, std::max(length - 1, 0));
  bool fits = match.ok() && manager.resume(id).ok();
  for (int32_t done = match.hit_tokens; fits && done < length;) {
    const int32_t capacity = std::min(length, done + chunk_tokens);
    fits = manager.resize(id, capacity).ok();
    // The stop at the last whole block is where an SSM state can be snapshot.
    for (const int32_t end : {capacity - capacity % block_tokens, capacity}) {
      if (!fits || end <= done) continue;
      const impl::ScheduledRow row{id, {prompt.subspan(done, end - done)}};
      manager.step({&row, 1});
      manager.commit(id, done = end);
    }
  }
  manager.close(id);
  return fits ? std::optional(match.hit_tokens) : std::nullopt;
}

class Scheduler {
 public:
  Scheduler(const Config& config, std::span<const TracedRequest> requests)
      : config_(config), manager_(config), schedule_{{}, {config}} {
    for (const TracedRequest& request : requests) {
      Job job{RequestId{&request - requests.data()}, request.scope, request.prompt,
              request.prompt.size()};
      const int32_t room = config.max_model_len - job.prompt_tokens;
      job.tokens.append(
          TokenRun{kFirstOutputToken, std::min({request.output_tokens, kMostDecodeSteps, room})});
      waiting_.push_back(std::move(job));
    }
  }

  Schedule run() {
    while (!waiting_.empty() || !running_.empty()) {
      admit();
      step();
    }
    return std::move(schedule_);
  }

 private:
  struct Job {
    RequestId id;
    Scope scope;
    Tokens tokens;  // The prompt, then the output.
    int32_t prompt_tokens = 0;
    int32_t computed_tokens = 0;
    int32_t capacity_tokens = 0;
    std::optional<int32_t> first_hit;
  };

  Result apply(const Operation& operation) {
    schedule_.history.operations.push_back(operation);
    return timed(schedule_.served.manager_seconds, [&] { return manager_.apply(operation); });
  }

  void admit() {
    while (!waiting_.empty() && std::ssize(running_) < most_running_) {
      Job job = std::move(waiting_.front());
      waiting_.pop_front();
      const Result match = apply(Create{
          job.id,
          {job.tokens.slice(0, job.prompt_tokens), job.scope, std::max(job.prompt_tokens - 1, 0)}});
      if (!match.ok()) {
        ++schedule_.served.refused_requests;
        continue;
      }
      job.computed_tokens = job.capacity_tokens = match.hit_tokens;
      job.first_hit = job.first_hit.value_or(match.hit_tokens);
      running_.push_back(std::move(job));
      if (!apply(Resume{running_.back().id}).ok()) preempt_newest();
    }
  }

  // Nothing more is admitted until a request finishes, so the oldest always gets there.
  void preempt_newest() {
    apply(Close{running_.back().id});
    if (running_.size() == 1) {
      ++schedule_.served.refused_requests;
    } else {
      waiting_.push_front(std::move(running_.back()));
    }
    running_.pop_back();
    most_running_ = std::max(static_cast<int32_t>(running_.size()), 1);
  }

  // A chunk ends on a block boundary if it passes one, so that SSM states get snapshots.
  int32_t next_end(const Job& job, int32_t budget) const {
    if (job.computed_tokens >= job.prompt_tokens)
      return std::min(job.computed_tokens + 1, job.tokens.size());
    const int32_t end = std::min(job.prompt_tokens, job.computed_tokens + budget);
    const int32_t boundary = end - end % config_.block_tokens;
    return boundary > job.computed_tokens ? boundary : end;
  }

  void step() {
    Step step;
    int32_t budget = kStepTokens;
    for (size_t index = 0; index < running_.size(); ++index) {
      const int32_t end = next_end(running_[index], std::max(budget, 0));
      while (index < running_.size() && !grow(running_[index], end)) preempt_newest();
      if (index == running_.size()) break;
      const Job& job = running_[index];
      step.rows.push_back({job.id, job.tokens.slice(job.computed_tokens, end)});
      budget -= end - job.computed_tokens;
    }
    if (step.rows.empty()) return;
    // As for a CUDA graph of the next size.
    if (step.rows.size() % 2 == 1) step.rows.push_back({{}, {0}});
    apply(step);
    for (size_t index = 0; index < running_.size(); ++index)
      advance(running_[index], step.rows[index].tokens.size());
    const auto is_done = [](const Job& job) { return job.computed_tokens == job.tokens.size(); };
    if (std::erase_if(running_, is_done) > 0)
      most_running_ = std::min(kMostRunning, config_.max_requests);
  }

  bool grow(Job& job, int32_t end) {
    if (end <= job.capacity_tokens) return true;
    const int32_t block_tokens = config_.block_tokens;
    const int32_t capacity =
        std::min((end + block_tokens - 1) / block_tokens * block_tokens, config_.max_model_len);
    if (!apply(Resize{job.id, capacity}).ok()) return false;
    job.capacity_tokens = capacity;
    return true;
  }

  void advance(Job& job, int32_t tokens) {
    job.computed_tokens += tokens;
    if (tokens > 0 && job.computed_tokens % config_.block_tokens == 0)
      apply(Commit{job.id, job.computed_tokens});
    if (job.computed_tokens < job.tokens.size()) return;
    apply(Close{job.id});
    schedule_.served.hit_tokens += job.first_hit.value_or(0);
  }

  const Config& config_;
  impl::ManagerSubject<impl::SoundRules> manager_;
  Schedule schedule_;
  std::deque<Job> waiting_;
  std::vector<Job> running_;
  int32_t most_running_ = std::min(kMostRunning, config_.max_requests);
};

}  // namespace

SerialServer::SerialServer(const Config& config)
    : manager_(config), block_tokens_(config.block_tokens) {
  // A window gives its blocks back only between chunks.
  if (std::ranges::count(config.groups, GroupKind::kWindow, &GroupConfig::kind) > 0)
    chunk_tokens_ = std::max(kStepTokens / block_tokens_, 1) * block_tokens_;
}

void SerialServer::serve(const TracedRequest& request) {
  const std::vector<Token> prompt = request.prompt.flatten();
  const std::optional<int32_t> hit = timed(served_.manager_seconds, [&] {
    return serve_alone(manager_, block_tokens_, chunk_tokens_, prompt, request.scope);
  });
  served_.hit_tokens += hit.value_or(0);
  served_.refused_requests += hit ? 0 : 1;
}

Schedule serve_concurrently(const Config& config, std::span<const TracedRequest> requests) {
  return Scheduler(config, requests).run();
}

}  // namespace kvproof::properties
