// Serves two requests with one prefix, and prints where their new tokens are stored.
#include <kvproof/manager.h>
#include <kvproof/unstable/impl/executor.h>
#include <kvproof/unstable/kernels/layouts.h>

#include <iostream>
#include <stdexcept>
#include <string>

namespace kv = kvproof;

namespace {

class Engine {
 public:
  explicit Engine(const kv::Config& config)
      : manager_(kv::make_manager(config)),
        cache_(*device_,
               config.pools[0].blocks_in(kv::Tier::kDevice) * config.pools[0].stride_bytes[0]),
        executor_({*device_, *upload_, *transfer_}, config, kv::kernels::table_layouts(config),
                  {{.group = 0, .device = cache_.span()}}) {}

  void prefill(kv::RequestId request, int32_t length) {
    const int32_t hit = run(kv::Create{request, {kv::Tokens(kv::TokenRun{100, length})}});
    run(kv::Resume{request});
    run(kv::Resize{request, length});
    run(kv::Step{
        {{request, kv::Tokens(kv::TokenRun{static_cast<kv::Token>(100 + hit), length - hit})}}});
    std::cout << "request " << request.value << " reuses " << hit << " tokens and writes slots";
    for (const kv::Slot slot : executor_.tables().download_slots()) std::cout << ' ' << slot.value;
    std::cout << '\n';
    run(kv::Commit{request, length});
  }

 private:
  // Returns the tokens that were found in the cache.
  int32_t run(const kv::Operation& operation) {
    const kv::Result result = manager_->apply(operation);
    if (!result.ok()) throw std::runtime_error(std::string(result.detail));
    executor_.run(manager_->commands(), {errors_[0], errors_[0], errors_[0]}, [] {
      // The layers' writes and attention would be launched here, with the slots in `tables()`.
    });
    if (errors_.take()[0]) throw std::runtime_error("an address is out of range");
    return result.hit_tokens;
  }

  std::unique_ptr<kv::kernels::Device> device_ = open_device(kv::kernels::best_backend());
  std::unique_ptr<kv::kernels::Device> upload_ = device_->open_stream();
  std::unique_ptr<kv::kernels::Device> transfer_ = device_->open_stream();
  std::unique_ptr<kv::Subject> manager_;
  kv::kernels::Buffer<uint8_t> cache_;
  kv::kernels::ErrorWords errors_{*device_};
  kv::impl::Executor executor_;
};

}  // namespace

int main() try {
  Engine engine({
      .block_tokens = 4,
      .max_model_len = 64,
      .max_requests = 2,
      .pools = {{.num_blocks = 8, .first_block = 1, .stride_bytes = {1024}}},
      .groups = {{.name = "kv", .page_tokens = 4, .kv_heads = 1, .head_bytes = 128}},
  });
  engine.prefill(kv::RequestId{0}, 6);
  engine.prefill(kv::RequestId{1}, 7);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
