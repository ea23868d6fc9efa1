#include "properties/cache/cache_memory.h"

#include <algorithm>

namespace kvproof::properties {
namespace {

constexpr int64_t kSweptBytesPerOperation = int64_t{64} << 20U;
// One block of threads plays a tape.
constexpr int64_t kSweptBytesPerTapedOperation = int64_t{128} << 10U;
constexpr int64_t kTensorAlignment = 256;

}  // namespace

CacheMemory::CacheMemory(kernels::Device& device, const Config& config, Tier tier, Guard guard)
    : device_(device),
      logging_device_(guard == Guard::kCheapest ? dynamic_cast<kernels::CpuDevice*>(&device)
                                                : nullptr),
      guard_(guard),
      memory_(device, 0, is_on_tape_ ? Tier::kDevice : tier),
      shadow_(device),
      extents_(device),
      changed_(device) {
  int64_t bytes = 0;
  for (const GroupConfig& group : config.groups) {
    const auto known = std::ranges::find_if(tensors_, [&](const Tensor& tensor) {
      return tensor.pool == group.pool && tensor.index == group.tensor;
    });
    tensor_of_group_.push_back(static_cast<int32_t>(known - tensors_.begin()));
    if (known != tensors_.end()) continue;
    const PoolConfig& pool = config.pools[group.pool];
    const int64_t stride = pool.stride_bytes[group.tensor];
    const int64_t begin = kernels::ceil_div(bytes, kTensorAlignment) * kTensorAlignment;
    if (__builtin_add_overflow(begin, pool.blocks_in(tier) * stride, &bytes)) {
      throw kernels::DeviceError("the pools are too large for any memory");
    }
    tensors_.push_back(
        {group.pool, group.tensor, ByteOffset{pool.first_in(tier) * stride}, {begin, bytes}});
  }
  memory_.resize(bytes);
  if (logging_device_ == nullptr) {
    shadow_.resize(bytes);
  } else {
    logging_device_->start_log(log_);
  }
}

CacheMemory::~CacheMemory() {
  if (logging_device_ != nullptr) logging_device_->stop_log(log_);
}

kernels::Span<uint8_t> CacheMemory::bytes(int32_t group) const {
  const auto [begin, end] = tensors_[tensor_of_group_[group]].extent;
  return {memory_.span().data + begin, end - begin};
}

void CacheMemory::expect_write(int32_t group, model::ByteRange range) {
  const Tensor& tensor = tensors_[tensor_of_group_[group]];
  const int64_t begin = tensor.extent.begin + range.begin.value - tensor.origin.value;
  expected_.push_back({begin, begin + range.bytes});
}

void CacheMemory::join_expected() {
  std::ranges::sort(expected_, {}, &Extent::begin);
  size_t count = 0;
  for (const Extent extent : expected_) {
    if (count == 0 || expected_[count - 1].end < extent.begin) expected_[count++] = extent;
    expected_[count - 1].end = std::max(expected_[count - 1].end, extent.end);
  }
  expected_.resize(count);
}

std::optional<StrayWrite> CacheMemory::find_stray_write() {
  join_expected();
  if (logging_device_ != nullptr) return search_log();

  std::vector<Extent> pieces;
  for (const auto [begin, end] : std::exchange(expected_, {})) {
    for (int64_t at = begin; at < end; at += FindChange::kItemBytes) {
      pieces.push_back({at, std::min(end, at + FindChange::kItemBytes)});
    }
  }
  launch(device_, AdoptWrites{extents_.assign(pieces), memory_.span(), shadow_.span()});
  const int64_t swept_bytes = is_on_tape_ ? kSweptBytesPerTapedOperation : kSweptBytesPerOperation;
  const bool due = ++unswept_operations_ * swept_bytes >= memory_.span().size;
  return due || guard_ == Guard::kAlwaysSweep ? sweep() : std::nullopt;
}

std::optional<StrayWrite> CacheMemory::sweep() {
  unswept_operations_ = 0;
  launch(device_, FindChange{memory_.span(), shadow_.span(),
                             judge_ != nullptr ? judge_->alarm() : changed_[0]});
  if (judge_ != nullptr) {
    judge_->catch_up();
    return {};
  }
  const std::optional<kernels::Report> change = changed_.take()[0];
  if (!change) return {};
  return stray_write_at(change->row * FindChange::kItemBytes + change->position);
}

std::optional<StrayWrite> CacheMemory::search_log() {
  const auto base = reinterpret_cast<uintptr_t>(memory_.span().data);
  const int64_t size = memory_.span().size;
  int64_t first = size;
  for (const kernels::Access& write : log_) {
    const auto begin = static_cast<int64_t>(write.begin - base);
    const auto end = static_cast<int64_t>(write.end - base);
    if (begin < 0 || begin >= size) continue;
    const auto around = std::ranges::upper_bound(expected_, begin, {}, &Extent::end);
    const int64_t covered =
        around != expected_.end() && around->begin <= begin ? around->end : begin;
    if (covered < end) first = std::min(first, covered);
  }
  log_.clear();
  expected_.clear();
  return first == size ? std::nullopt : stray_write_at(first);
}

std::optional<StrayWrite> CacheMemory::stray_write_at(int64_t offset) const {
  // A write into the gap after a tensor has run off that tensor's end.
  const auto begin_of = [](const Tensor& tensor) { return tensor.extent.begin; };
  const Tensor& tensor = std::ranges::upper_bound(tensors_, offset, {}, begin_of)[-1];
  return StrayWrite{tensor.pool, tensor.index,
                    ByteOffset{tensor.origin.value + offset - tensor.extent.begin}};
}

}  // namespace kvproof::properties
