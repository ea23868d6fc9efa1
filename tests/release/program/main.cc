// Calls each function of the public headers as a user of release 0.1.0 does. Its argument is a
// folder for failures.
#include <iostream>
#include <numeric>

#include "names.h"

namespace kvproof {
namespace {

void expect(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error("no longer as in release 0.1.0: " + what);
}

template <class Error>
bool throws(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error&) {
    return true;
  }
  return false;
}

void embed_the_manager() {
  const Config config{.block_tokens = 4,
                      .max_model_len = 16,
                      .max_requests = 2,
                      .pools = {{.num_blocks = 4, .stride_bytes = {64}}},
                      .groups = {{.name = "attention", .page_tokens = 4, .latent_bytes = 16}}};
  expect(validate(config).ok() && !validate(Config{}).ok(), "validate");
  expect(throws<std::invalid_argument>([] { make_manager({}); }), "a wrong config throws");
  expect(name_of(GroupKind::kSsm) == std::string("ssm"), "the name of a kind");

  const RequestId request{7};
  Tokens prompt(TokenRun{100, 3});
  prompt.append(Tokens{5, 6});
  const std::unique_ptr<Subject> manager = make_manager(config);
  expect(manager->apply(Create{request, {prompt}}).ok(), "create");
  expect(manager->apply(Resume{request}).ok(), "resume");
  expect(manager->apply(Resize{request, 5}).ok(), "resize");
  expect(manager->commands().table_updates.size() == 2, "the commands of a resize");
  expect(manager->apply(Step{{{request, prompt}}}).ok(), "step");
  expect(manager->apply(Commit{request, 5}).ok(), "commit");
  expect(manager->apply(Probe{prompt}).hit_tokens == 4, "a hit");
  expect(manager->view().pools.at(0).free_blocks == 2, "the view");
}

void check_a_kernel() {
  int64_t calls = 0;
  bool is_wrong = false;
  const auto map_slots = [&](const Arguments& in) {
    ++calls;
    const int64_t page_tokens = in.integer("page_tokens");
    for (int64_t token = 0; token < in.size("slots"); ++token) {
      const int32_t row = in.data<int32_t>("token_rows")[token];
      const int64_t position = in.data<int64_t>("positions")[token];
      const int64_t cell = row * in.stride("block_table") + position / page_tokens;
      const int64_t offset = is_wrong ? 0 : position % page_tokens;
      in.data<int64_t>("slots")[token] =
          row < 0 ? -1 : in.data<int32_t>("block_table")[cell] * page_tokens + offset;
    }
  };
  const KernelReport report = check_kernel("slot_mapping", map_slots, {}, {.cases = 20});
  expect(report.passed() && report.cases == 20 && !report.reached.empty(), report.text);
  expect(calls >= 20, "a subject runs in its caller's process, where a test's own checks count");

  is_wrong = true;
  expect(check_kernel("slot_mapping", map_slots).rule == "KERNEL-1", "a wrong kernel");
  const auto ask_for_nothing = [](const Arguments& in) { in.array("nothing"); };
  expect(check_kernel("slot_mapping", ask_for_nothing).rule == "KERNEL-3", "an exception");
  expect(throws<std::invalid_argument>([&] { check_kernel("none", map_slots); }), "no contract");
  expect(name_of(Dtype::kBfloat16) == std::string("bfloat16") && size_of(Dtype::kInt64) == 8,
         "a dtype");
}

// It caches nothing.
class Allocator : public managers::ManagerAdapter {
 public:
  Allocator(const managers::Limits& limits, bool leaks)
      : unused_(limits.num_blocks), leaks_(leaks) {
    std::iota(unused_.begin(), unused_.end(), 0);
  }

  managers::Declaration declaration() const override {
    return {.groups = {{.block_tokens = kBlockTokens}}, .reuses = managers::Reuse::kNothing};
  }
  std::optional<int32_t> admit(const managers::Request& /*request*/) override { return 0; }
  bool extend(const managers::Request& request, int32_t end) override {
    std::vector<int32_t>& blocks = blocks_[request.id];
    for (; std::ssize(blocks) * kBlockTokens < end; unused_.pop_back()) {
      if (unused_.empty()) return false;
      blocks.push_back(unused_.back());
    }
    return true;
  }
  std::vector<std::vector<int32_t>> tables(const managers::Request& request) override {
    return {blocks_[request.id]};
  }
  int64_t free_blocks(int32_t /*pool*/) override { return std::ssize(unused_); }
  void free(const managers::Request& request, managers::Ending /*ending*/) override {
    const std::vector<int32_t>& blocks = blocks_[request.id];
    if (!leaks_) unused_.insert(unused_.end(), blocks.begin(), blocks.end());
    blocks_.erase(request.id);
  }
  void drop(const managers::Request& /*request*/) override {}

 private:
  static constexpr int32_t kBlockTokens = 4;

  std::vector<int32_t> unused_;
  std::map<int64_t, std::vector<int32_t>> blocks_;
  bool leaks_;
};

managers::Factory allocator(bool leaks) {
  return [leaks](const managers::Limits& limits) {
    return std::make_unique<Allocator>(limits, leaks);
  };
}

void check_a_manager(const std::string& out) {
  const managers::Report sound = check_manager(allocator(false), {.operations = 500, .out = ""});
  expect(sound.passed() && sound.operations >= 500 && !sound.reached.empty(), sound.text);

  const managers::Report leaky = check_manager(allocator(true), {.out = out});
  expect(!leaky.passed() && leaky.rule == "MGR-7", leaky.text);
  expect(check_manager(allocator(true), {.replay = leaky.file}).rule == leaky.rule, "a replay");
  expect(
      throws<std::runtime_error>([&] { check_manager(allocator(false), {.replay = out + "/x"}); }),
      "a replay that cannot be read");
}

}  // namespace
}  // namespace kvproof

int main(int count, char** arguments) try {
  if (count != 2) throw std::invalid_argument("usage: release_user FOLDER");
  kvproof::embed_the_manager();
  kvproof::check_a_kernel();
  kvproof::check_a_manager(arguments[1]);
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
