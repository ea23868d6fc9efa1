// The symbolic run of each formula, as Z3 evaluates it, against the compiled one.
#include "impl/rules.h"
#include "kernels/layout_formulas.h"
#include "proofs/code.h"
#include "proofs/solver.h"
#include "properties/search/dice.h"
#include "tests/support.h"

namespace kvproof::proofs {
namespace {

using namespace kernels;  // NOLINT(google-build-using-namespace): all formulas are run.

using kernels::is_power_of_two;
using kernels::merged_signs;
using kernels::widen;
using kernels::without_sign;
using kernels::wrapping_sum;

constexpr size_t kInputs = 10;

template <class Int>
using Inputs = std::array<Int, kInputs>;
using Outputs = std::vector<Term>;

template <class Int>
struct Group {
  GroupKind kind;
  bool heads_first;
  Int block_tokens, max_model_len, max_requests, first_block, num_blocks;
  Int page_tokens, entry_tokens, ring_tokens;
  Int kv_heads, head_bytes, latent_bytes, rope_bytes, state_bytes, draft_tokens;
  Int value_bytes, scale_bytes;
};

template <class Int>
Group<Int> group_of(const Inputs<Int>& in) {
  const GroupKind kind = in[0] < 3   ? GroupKind::kFull
                         : in[0] < 6 ? GroupKind::kPooled
                         : in[0] < 8 ? GroupKind::kRing
                                     : GroupKind::kSsm;
  return {kind,  in[1] < 5, in[2], in[3],     in[4], in[5], in[6], in[7],     in[8],
          in[9], in[2],     in[3], in[4] - 4, in[5], in[6], in[7], in[8] - 4, in[9]};
}

template <class Int>
TableLayoutOf<Int> table_of(const Inputs<Int>& in) {
  return {in[9] < 8 ? Mapping::kPaged : Mapping::kPrivate,   in[8], in[7], in[6], in[5], in[4],
          {PageIndexOf<Int>{1}, PageIndexOf<Int>{in[3] * 4}}};
}

template <class Int>
TensorLayoutOf<Int> tensor_of(const Inputs<Int>& in) {
  return {in[9], in[8], table_of(in).pages};
}

template <class Int>
using Formulas = std::vector<std::pair<const char*, Outputs (*)(const Inputs<Int>&)>>;

template <class Int>
Formulas<Int> table_formulas() {
  using In = const Inputs<Int>&;
  using Position = PositionOf<Int>;
  using Ordinal = OrdinalOf<Int>;
  using BlockId = BlockIdOf<Int>;
  using Page = PageIndexOf<Int>;
  return {
      {"table_layout_of",
       [](In in) {
         const Group<Int> all = group_of(in);
         const auto table = table_layout_of<Int>(all, all, all);
         return Outputs{table.rows,           table.columns,      table.pages_per_block,
                        table.page_tokens,    table.entry_tokens, table.pages.first.value,
                        table.pages.end.value};
       }},
      {"tensor_layout_of",
       [](In in) {
         const auto tensor = tensor_layout_of(table_of(in), widen(in[0]) * widen(in[1]));
         return Outputs{tensor.page_rows, tensor.page_stride_bytes};
       }},
      {"kv_layout_of",
       [](In in) {
         const auto [keys, values] = kv_layout_of<Int>(group_of(in));
         return Outputs{head_byte(keys, in[8], in[9]), head_byte(values, in[8], in[9]),
                        values.heads};
       }},
      {"may_update",
       [](In in) {
         return Outputs{may_update(table_of(in), in[0], Ordinal{in[1] / 4}, BlockId{in[2]})};
       }},
      {"cell_write",
       [](In in) {
         const auto write = cell_write(table_of(in), in[0], Ordinal{in[1]}, BlockId{in[2]}, in[3]);
         return Outputs{write.index, write.page.value};
       }},
      {"find_spot",
       [](In in) {
         const auto spot = find_spot(table_of(in), in[0], Position{in[1]},
                                     [&](const Int& index) { return Page{index % 7 + in[2]}; });
         return Outputs{spot.page.value, spot.row};
       }},
      {"stored_position",
       [](In in) {
         return Outputs{stored_position<Int>({in[0], in[1] / 4, in[2]}, Position{in[3]}).value};
       }},
      {"spot_to_write",
       [](In in) {
         TableLayoutOf<Int> table = table_of(in);
         table.has_draft_cells = in[3] < 7;
         const auto spot = spot_to_write(table, in[0], Position{in[1]}, in[2], in[6],
                                         [&](const Int& index) { return Page{index % 7}; });
         return Outputs{spot.page.value, spot.row};
       }},
      {"slot_to_write", [](In in) {
         return Outputs{slot_to_write(table_of(in), {Page{in[0]}, in[1]}, Position{in[2]}).value};
       }}};
}

// Between them, these use all of kernels/integers.h that the others do not.
template <class Int>
Formulas<Int> bit_formulas() {
  using In = const Inputs<Int>&;
  return {{"place_in_row",
           [](In in) {
             return Outputs{place_in_row<Int>(in[0], {in[1], in[2]}, in[3]).index,
                            wrapping_sum(in[4], Int{kMostInt32}),
                            wrapping_sum(in[5], Int{-kMostInt32 - 1})};
           }},
          {"plain tables",
           [](In in) {
             return Outputs{is_power_of_two(in[0]), visibly_plain(table_of(in)).page_tokens};
           }},
          {"signs", [](In in) {
             const bool is_negative = merged_signs(widen(in[0] - 2), widen(in[1] - 2)) < 0;
             return Outputs{is_negative, without_sign(in[2] - 4)};
           }}};
}

// Each runs on int32_t and on I32. Together they use every operation that I32 has.
template <class Int>
Formulas<Int> formulas() {
  using In = const Inputs<Int>&;
  using Position = PositionOf<Int>;
  using Ordinal = OrdinalOf<Int>;
  using BlockId = BlockIdOf<Int>;
  using Page = PageIndexOf<Int>;
  using Rules = impl::SoundRules;
  Formulas<Int> all = {
      {"first_token", [](In in) { return Outputs{first_token(EntryOf<Int>{in[0]}, in[1]).value}; }},
      {"spot_of_slot",
       [](In in) {
         const auto spot =
             spot_of_slot(tensor_of(in), SlotOf<WideOf<Int>>{widen(in[0]) * widen(in[1])});
         return Outputs{spot.page.value, spot.row};
       }},
      {"offset_in_tensor",
       [](In in) { return Outputs{offset_in_tensor(tensor_of(in), Page{in[0]}, in[1])}; }},
      {"listed_token",
       [](In in) {
         const auto pick = [&](const Int& index) { return EntryOf<Int>{in[4] - index}; };
         return Outputs{listed_token(Position{in[0]}, in[1], in[2], in[3], pick).value};
       }},
      {"slot_to_attend",
       [](In in) {
         return Outputs{slot_to_attend<Int>({Page{in[0]}, in[1]}, in[2], widen(in[3]) * 9).value};
       }},
      {"bytes of entries and rings",
       [](In in) {
         return Outputs{value_byte(PageLayout::kLinear, in[0], in[1]),
                        value_byte(PageLayout::kTiled, in[0], in[1]), scale_byte(in[2], in[3]),
                        ring_byte(in[4], in[5], ring_row(Position{in[6]}, in[4]))};
       }},
      {"windows",
       [](In in) {
         return Outputs{first_after_sinks(in[0], in[1]).value,
                        first_in_window(in[2], in[3], in[4]).value,
                        first_in_chunk(in[5], in[6], in[7]).value};
       }},
      {"the page-index cell", [](In in) {
         BlockId cell{in[0]};
         const BlockId found = Rules::exchange_cell(
             Ordinal{in[1]}, BlockId{in[2]}, [&](const Ordinal&) -> BlockId& { return cell; });
         return Outputs{cell.value, found.value, Rules::lock_finds(found),
                        Rules::release_finds(Ordinal{in[1]}, BlockId{in[3]}, found)};
       }}};
  std::ranges::copy(table_formulas<Int>(), std::back_inserter(all));
  std::ranges::copy(bit_formulas<Int>(), std::back_inserter(all));
  return all;
}

class Agreement {
 public:
  explicit Agreement(Outputs (*formula)(const Inputs<I32>&))
      : goals_(Proof::unfold([&](Proof& proof) {
          Inputs<I32> inputs;
          for (size_t at = 0; at < kInputs; ++at)
            inputs[at] = any_int(proof, "x" + std::to_string(at));
          proof.claim(true, {"", formula(inputs)});
        })) {}

  // None if the symbolic run says that C++ would overflow or divide out of range.
  std::optional<std::vector<std::string>> outputs(const Inputs<int32_t>& inputs) {
    std::vector<Fact> facts;
    facts.reserve(kInputs);
    for (size_t at = 0; at < kInputs; ++at) facts.push_back(goals_[0].variables[at] == inputs[at]);
    EXPECT_EQ(solver_.solve(facts, Products::kExact, std::chrono::minutes(1)), Answer::kPossible);
    const auto holds = [&](const Fact& fact) {
      return solver_.value_of(choose(fact, 1, 0)) == "1";
    };
    std::optional<std::vector<std::string>> found;
    for (const Goal& goal : goals_) {
      if (goal.is_arithmetic || !std::ranges::all_of(goal.premises, holds)) continue;
      EXPECT_FALSE(found) << "two paths take the same input";
      found.emplace();
      for (const Term& output : goal.failure.terms) found->push_back(solver_.value_of(output));
    }
    return found;
  }

 private:
  std::vector<Goal> goals_;
  Solver solver_;
};

// Under UBSan this also shows that what the symbolic run allows is defined.
TEST(Symbolic, every_formula_agrees_with_its_compiled_form) {
  properties::Dice dice(rc::Random(rc::Random::Key{1}));
  for (size_t which = 0; which < formulas<I32>().size(); ++which) {
    const auto [name, compiled] = formulas<int32_t>()[which];
    Agreement symbolic(formulas<I32>()[which].second);
    int32_t compared = 0;
    for (int32_t trial = 0; trial < 120; ++trial) {
      Inputs<int32_t> inputs;
      for (int32_t& input : inputs) {
        input =
            dice.between(-1, dice.percent(85) ? 10 : dice.one_of<int32_t>({70'000, kMostInt32}));
      }
      const auto outputs = symbolic.outputs(inputs);
      if (!outputs) continue;
      std::vector<std::string> expected;
      for (const Term& output : compiled(inputs))
        expected.push_back(std::to_string(output.node->value));
      ASSERT_EQ(*outputs, expected) << name << " of " << testing::PrintToString(inputs);
      ++compared;
    }
    EXPECT_GT(compared, 40) << name;
  }
}

}  // namespace
}  // namespace kvproof::proofs
