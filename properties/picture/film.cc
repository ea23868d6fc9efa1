#include "properties/picture/film.h"

#include <utility>

namespace kvproof::picture {
namespace {

constexpr size_t kMostFrames = 10'000;
constexpr size_t kMostBytes = size_t{16} << 20U;

size_t bytes_of(const Frame& frame) {
  size_t bytes = frame.operation.size() + frame.result.size();
  for (const auto& [key, value] : frame.changes) bytes += key.size() + value.size();
  return bytes;
}

}  // namespace

void Film::add(Frame frame) {
  bytes_ += bytes_of(frame);
  frames_.push_back(std::move(frame));
  while (frames_.size() > kMostFrames || (bytes_ > kMostBytes && frames_.size() > 1)) {
    bytes_ -= bytes_of(frames_.front());
    for (auto& [key, value] : frames_.front().changes) {
      if (value == "null") {
        start_.erase(key);
      } else {
        start_[key] = std::move(value);
      }
    }
    frames_.pop_front();
  }
}

}  // namespace kvproof::picture
