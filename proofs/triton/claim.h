// What is to be proved: a launch, for all contents of its tensors that some facts allow.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "proofs/term.h"
#include "ttir/launch.h"

namespace kvproof::proofs::triton {

// A fact that holds at every index of one view, and may name cells of any view. It says nothing
// where one of those cells does not exist.
struct Relation {
  struct Read {
    ttir::ViewId view;
    std::vector<Term> index;  // In terms of the view's index, and of earlier reads.
  };

  static Term axis(size_t number) { return Term("axis." + std::to_string(number)); }
  // Stands for the value of a cell.
  Term cell(ttir::ViewId view, std::vector<Term> index) {
    reads.push_back({view, std::move(index)});
    return read(reads.size() - 1);
  }
  static Term read(size_t number) { return Term("read." + std::to_string(number)); }

  std::string words;  // As in "lens[i] == indptr[i + 1] - indptr[i]".
  std::vector<Read> reads;
  Fact holds = true;
};

struct Steps {
  int64_t least;
  int64_t most;
};

// Of one view. They hold of its bytes, so also for a parameter that is a slice of it.
struct Facts {
  ttir::ViewId view = ttir::kNone;
  // Of every cell but the padding.
  std::optional<int64_t> least;
  std::optional<int64_t> most;
  bool distinct = false;
  // Any cell may hold it. Unless it is a sink, no write may take its address from such a cell.
  std::optional<int64_t> pad;
  bool pad_is_sink = false;
  std::optional<Steps> rising;  // From each cell to the next, along the last axis.
  std::vector<Relation> relations;
  bool as_is = false;         // The view holds what its storage's data holds, and nothing else.
  int64_t reserved_rows = 0;  // Of a pool: the first along axis 0, which nothing may write.
  bool is_guessed = false;
};

// An integer tensor that no facts cover may hold anything. The launch's data is read only for
// `as_is`, and is never written. A table of raw pointers must be `as_is`.
struct Claim {
  ttir::Launch launch;
  std::vector<Facts> facts;
  bool has_final_sizes = false;  // Otherwise a launch whose facts are guessed is also grown.
};

// As in "slots: from 0 to 1,023, distinct, or -1 for padding".
std::string words(const Claim& claim, const Facts& facts);

}  // namespace kvproof::proofs::triton
