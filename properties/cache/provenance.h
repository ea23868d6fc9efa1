// What each request's data should be, from its tokens alone, and who has computed what.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "kvproof/config.h"
#include "kvproof/operation.h"
#include "properties/cache/check_kernels.h"

namespace kvproof::properties {

class Provenance {
 public:
  explicit Provenance(const Config& config) : config_(config) {}

  // Follows an operation that succeeded. A step counts from when it is scheduled.
  void record(const Operation& operation, int32_t hit_tokens, int64_t operation_number);

  // By position.
  std::span<const Digest> digests(RequestId id) const { return requests_.at(id).digests; }
  // Every complete entry of the request.
  std::span<const ExpectedEntry> entries(RequestId id, int32_t group);

  // As in "position 3 of r0, computed at operation 4", for the latest such step.
  std::string origin_of(Digest digest) const;
  // The same for whatever has a stamp that starts with this word.
  std::string origin_of_word(uint32_t word) const;

 private:
  struct Request {
    Digest scope = 0;
    std::vector<Digest> digests;
    int32_t draft_tokens = 0;                               // The last of those.
    std::map<int32_t, std::vector<ExpectedEntry>> entries;  // By group; made when first asked for.
  };
  struct Computed {
    RequestId request;
    int64_t operation_number;
    int32_t first_position;
    std::vector<Digest> digests;
  };

  static void append(Request& request, const Tokens& tokens);
  void reject_drafts(Request& request, int32_t count) const;

  const Config& config_;
  std::map<RequestId, Request> requests_;
  std::vector<Computed> computed_;
  std::map<int32_t, std::vector<float>> biases_;  // By group; made when first asked for.
};

}  // namespace kvproof::properties
