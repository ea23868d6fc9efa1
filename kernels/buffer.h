// Device memory that the host owns.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "kernels/device.h"
#include "kernels/views.h"

namespace kvproof::kernels {

// An array that keeps its memory when it shrinks. The device must outlive it.
template <class T>
class Buffer {
 public:
  // Zeroed.
  explicit Buffer(Device& device, int64_t size = 0, Tier tier = Tier::kDevice)
      : memory_(nullptr, Release{&device, tier}) {
    resize(size);
  }

  Buffer(Device& device, std::span<const T> values) : Buffer(device) { assign(values); }

  // Growing loses the contents.
  Span<T> resize(int64_t size) {
    if (size > capacity_) {
      const int64_t capacity = capacity_ == 0 ? size : size + size / 2;
      const bool is_pinned = memory_.get_deleter().tier == Tier::kHost;
      memory_.reset(static_cast<T*>(is_pinned ? device().allocate_pinned(capacity * kBytes)
                                              : device().allocate(capacity * kBytes)));
      capacity_ = capacity;
    }
    size_ = size;
    return span();
  }

  Span<T> assign(std::span<const T> values) {
    resize(std::ssize(values));
    if (size_ > 0) device().upload(memory_.get(), values.data(), size_ * kBytes);
    return span();
  }

  // The source is device or pinned memory. It must not change until the stream has run the copy.
  Span<T> copy(Span<const T> source) {
    resize(source.size);
    if (size_ > 0) device().copy(memory_.get(), source.data, size_ * kBytes);
    return span();
  }

  void fill_bytes(uint8_t byte) {
    if (size_ > 0) device().fill(memory_.get(), byte, size_ * kBytes);
  }

  std::vector<T> download(int64_t first, int64_t count) const {
    std::vector<T> values(count);
    if (count > 0) device().download(values.data(), memory_.get() + first, count * kBytes);
    return values;
  }
  std::vector<T> download() const { return download(0, size_); }

  Span<T> span() const { return {memory_.get(), size_}; }

 private:
  static constexpr auto kBytes = static_cast<int64_t>(sizeof(T));

  struct Release {
    Device* device;
    Tier tier;
    void operator()(T* memory) const {
      tier == Tier::kHost ? device->release_pinned(memory) : device->release(memory);
    }
  };

  Device& device() const { return *memory_.get_deleter().device; }

  std::unique_ptr<T, Release> memory_;
  int64_t size_ = 0;
  int64_t capacity_ = 0;
};

// What an ErrorWord holds.
struct Report {
  int32_t row = 0;
  int32_t position = 0;

  friend auto operator<=>(const Report&, const Report&) = default;
};

class ErrorWords {
 public:
  explicit ErrorWords(Device& device, int64_t count = 1) : words_(device, count) {}

  ErrorWord operator[](int64_t index) const { return {{words_.span().data + index, 1}}; }

  // Waits for the device, and clears the words.
  std::vector<std::optional<Report>> take() {
    std::vector<std::optional<Report>> reports;
    bool any = false;
    for (const uint64_t word : words_.download()) {
      const Report report{static_cast<int32_t>(~word >> 32U), static_cast<int32_t>(~word)};
      reports.push_back(word == 0 ? std::nullopt : std::optional(report));
      any |= word != 0;
    }
    if (any) words_.fill_bytes(0);
    return reports;
  }

 private:
  Buffer<uint64_t> words_;
};

// The device's copy of a list of rows, sent in one upload.
template <class Index>
class RowsBuffer {
 public:
  explicit RowsBuffer(Device& device) : words_(device) {}

  struct Row {
    int32_t table_row;
    Index first_position;
    int32_t token_count;
  };

  // `Rows` holds BatchRow, or Row.
  template <class Rows>
  RowsView<Index> assign(const Rows& rows) {
    const int64_t count = std::ssize(rows);
    staged_.assign(3 * count + 1, 0);
    for (int64_t row = 0; row < count; ++row) {
      staged_[row + 1] = staged_[row] + rows[row].token_count;
      staged_[count + 1 + row] = rows[row].table_row;
      staged_[2 * count + 1 + row] = Index{rows[row].first_position}.value;
    }
    elements_ = staged_[count];
    const int32_t* words = words_.assign(staged_).data;
    return {{words, count + 1},
            {words + count + 1, count},
            {reinterpret_cast<const Index*>(words + 2 * count + 1), count}};
  }

  // The total size of the rows that were last uploaded.
  int32_t elements() const { return elements_; }

 private:
  std::vector<int32_t> staged_;
  Buffer<int32_t> words_;
  int32_t elements_ = 0;
};

}  // namespace kvproof::kernels
