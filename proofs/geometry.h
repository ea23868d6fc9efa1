// The geometry that an obligation is about: one group, whose sizes are either known or range over
// all that `validate` allows.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "proofs/code.h"

namespace kvproof::proofs {

// An engine's layout as it is, right or wrong. A size that is not given is proved for every value.
struct Layout {
  // Valid, except that a ring may be too small.
  std::optional<Config> config;
  bool any_num_blocks = false;  // Whatever the config says.
  // What a cell of a pooled group's table stands for, if that is not a page.
  std::optional<int32_t> cell_tokens;
  int32_t index_bits = 64;
  int32_t element_bytes = 1;  // What an offset into a tensor counts.
  // Without a config:
  std::optional<int32_t> max_model_len, num_blocks, ring_tokens, draft_tokens;
};

struct Case {
  std::string name;  // The group's, or else what sets the case apart.
  Sizes shape;       // Only what is not a number.
  bool is_latent = false;
  std::map<std::string, int64_t> known;  // By the name of the size.
  std::vector<int32_t> neighbours;       // The pages per block of the groups in its tensor.
  int32_t index_bits = 64;
  int32_t element_bytes = 1;
  std::vector<std::string> twins;  // Later groups that differ from it only in name.
};

// One for each distinct group, or for each kind and way of packing a page.
std::vector<Case> cases_of(const Layout& layout);

// Of one head: its value and its scales. The run splits on whether values have their own size.
Term value_and_scale_bytes(const Sizes& sizes);

// What one page holds.
struct PageContents {
  Sizes sizes;
  Tensor tensor;
  Term stride_bytes;  // Of a block.
  Term page_stride_bytes;
};

class Geometry {
 public:
  Geometry(Proof& proof, const Case& one, const Code& code);

  // The sizes that only some obligations need are declared on request, once.
  I32 size(const std::string& name, const Term& least, const Term& most) const;
  PageContents contents() const;
  // As the code derives it, or as the layout says that the engine has it.
  Table table() const;

  BlockId any_block(const std::string& name = "block") const;
  // From the sizes alone. A ring or a state is one page, at ordinal 0.
  Term ordinal_of(const Term& position) const;
  Term part_of(const Term& position) const;
  Term row_of(const Term& position) const;

  Proof& proof;
  const Case& subject;
  const Code& code;
  Sizes sizes;
  Term pages_per_block = 1;
  Term page_rows = 1;
  Term ordinals = 1;  // Of the longest request; of a state, one and its drafts.

 private:
  Term page_bytes(Sizes& all) const;
};

}  // namespace kvproof::proofs
