#include "proofs/triton/claim.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "base/words.h"

namespace kvproof::proofs::triton {

std::string words(const Claim& claim, const Facts& facts) {
  using absl::StrCat;
  using properties::with_commas;
  std::vector<std::string> parts;
  if (facts.as_is) parts.emplace_back("exactly its present contents");
  if (facts.least && facts.most) {
    parts.push_back(StrCat("from ", with_commas(*facts.least), " to ", with_commas(*facts.most)));
  } else if (facts.least) {
    parts.push_back("at least " + with_commas(*facts.least));
  } else if (facts.most) {
    parts.push_back("at most " + with_commas(*facts.most));
  }
  if (facts.distinct) parts.emplace_back("distinct");
  if (facts.rising) {
    parts.push_back(StrCat("rising by ", with_commas(facts.rising->least), " to ",
                           with_commas(facts.rising->most)));
  }
  if (facts.pad) {
    parts.push_back(StrCat(parts.empty() ? "" : "or ", with_commas(*facts.pad),
                           facts.pad_is_sink ? " for a sink" : " for padding"));
  }
  for (const Relation& relation : facts.relations) parts.push_back(relation.words);
  if (facts.reserved_rows > 0) {
    parts.push_back(properties::counted(facts.reserved_rows, "row") + " reserved");
  }
  return StrCat(claim.launch.views[facts.view].name, ": ",
                parts.empty() ? "anything" : absl::StrJoin(parts, ", "));
}

}  // namespace kvproof::proofs::triton
