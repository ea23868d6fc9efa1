// For each obligation, at least one wrong formula that it must refute, and the words it must use.
#pragma once

#include <algorithm>
#include <functional>
#include <ostream>
#include <utility>

#include "proofs/code.h"
#include "proofs/protocol_row.h"

namespace kvproof::proofs {

struct Mistake {
  const char* id;
  std::function<void(Code&)> make;
  const char* failure;
};

inline void PrintTo(const Mistake& mistake, std::ostream* out) { *out << mistake.id; }

inline auto in_table(void (*change)(Table&)) {
  return [=](Code& code) {
    code.table_layout = [change, sound = code.table_layout](const Sizes& sizes) {
      Table table = sound(sizes);
      change(table);
      return table;
    };
  };
}

// The formula's result is `by` too large.
template <class Formula>
auto off_by(int32_t by, Formula Code::* formula) {
  return [=](Code& code) {
    code.*formula = [by, sound = code.*formula](auto... in) { return sound(in...) + by; };
  };
}

// The same, for one field of the result.
template <class Formula, class Field>
auto off_by(int32_t by, Formula Code::* formula, Field field) {
  return [=](Code& code) {
    code.*formula = [by, field, sound = code.*formula](auto... in) {
      auto result = sound(in...);
      result.*field = result.*field + by;
      return result;
    };
  };
}

// A suspend that unlocks rings and states if `live`, and each list from its sinks or its window on.
inline auto unlock_only(bool live, bool sinks) {
  return [=](Code& code) {
    code.leave_row = [=](ProtocolRow& row, bool closes) {
      if (row.is_active() && live) {
        row.for_each_live([&](const Ordinal& at, const BlockId& block) { row.unlock(at, block); });
      }
      row.for_each_list([&](int32_t group, const I32& sink_blocks, const I32& stale_end) {
        if (!row.is_active()) return;
        const I32 first = std::min(sink_blocks, row.ordinals());
        if (sinks) row.turn_locks<false>(group, 0, first);
        row.turn_locks<false>(group, larger(stale_end, first), row.ordinals());
      });
      row.mark_active(false);
      row.let_go_of_all(closes);
    };
  };
}

inline void assume_dense_pages(Code& code) {
  code.tensor_layout = [sound = code.tensor_layout](const Table& table, const I64& stride) {
    Tensor tensor = sound(table, stride);
    tensor.page_stride_bytes = tensor.page_stride_bytes - 4;
    return tensor;
  };
}

inline void never_clear_cells(Code& code) {
  code.exchange_cell = [sound = code.exchange_cell](Ordinal at, BlockId block, const CellAt& cell) {
    return block.value < 0 ? cell(at) : sound(at, block, cell);
  };
}

inline void never_set_cells(Code& code) {
  code.exchange_cell = [](const Ordinal& at, const BlockId&, const CellAt& cell) {
    return cell(at);
  };
}

inline const Mistake kMistakes[] = {
    {"expansion-keeps-address",
     [](Code& code) {
       code.cell_write = [sound = code.cell_write](auto table, I32 row, Ordinal at, BlockId block,
                                                   I32 part) {
         return kernels::CellWriteOf<I32>{sound(table, row, at, block, part).index,
                                          sound(table, row, at, block, 0).page};
       };
     },
     "position 64 lands in the wrong page"},
    {"column-in-row", in_table([](Table& table) {
       if (table.columns > 1) table.columns = table.columns - table.pages_per_block;
     }),
     "position 261760 leaves the table"},
    {"update-in-row",
     [](Code& code) {
       code.may_update = [sound = code.may_update](auto table, I32 row, const Ordinal&,
                                                   BlockId block) {
         return sound(table, row, Ordinal{0}, block);
       };
     },
     "is taken"},
    {"gather-finds-the-entry",
     [](Code& code) {
       code.first_token = [](const Entry& entry, const I32&) { return Position{entry.value}; };
     },
     "is looked up at position"},
    {"slot-in-pool",
     in_table([](Table& table) { table.pages.end.value = table.pages.end.value + 1; }),
     "leads to page"},
    {"padding-has-no-address",
     [](Code& code) {
       code.slot_to_attend = [sound = code.slot_to_attend](const Spot& spot, I32 stride, I64 most) {
         return spot.exists() ? sound(spot, stride, most) : Slot{0};  // As in vllm#45324.
       };
     },
     "get a slot"},
    {"drafts-have-own-cells",
     [](Code& code) {
       code.spot_to_write = [sound = code.spot_to_write](auto table, I32 row, Position at,
                                                         const I32& drafts, I32 after,
                                                         const ReadCell& read) {
         return sound(table, row, at, drafts + 1, after, read);
       };
     },
     "draft 0 has no cell in a row of 1"},
    {"token-has-one-owner",
     [](Code& code) {
       code.stored_position = [sound = code.stored_position](const Shard& shard, Position at) {
         return sound({shard.ranks, shard.rank, 1}, at);
       };
     },
     "position 1 belongs to rank 0 of 2, and rank 0 stores it at -1"},
    {"runs-keep-their-order",
     [](Code& code) {
       code.stored_position = [sound = code.stored_position](const Shard& shard, Position at) {
         return sound(shard, at).value < 0 ? Position{-1} : Position{at.value / shard.ranks};
       };
     },
     "rank 0 of 2 stores position 1 at 0, not at 1"},
    {"byte-in-page",
     [](Code& code) {
       code.scale_byte = [](I32 rows, I32 row) { return rows * kEntryBytes + row * 4; };
     },
     "row 0 reaches byte 4224 of a page of 4224"},
    {"rows-do-not-overlap",
     [](Code& code) {
       code.head_byte = [sound = code.head_byte](auto part, I32 row, const I32&) {
         return sound(part, row, 0);
       };
     },
     "byte 0 of a page is both (row 0, part 0, head 0, byte 0) and (row 0, part 0, head 1, byte "
     "0)"},
    {"values-avoid-scales",
     [](Code& code) {
       code.scale_byte = [](const I32&, const I32& row) {
         return row * kEntryBytes + kEntryChannels;
       };
     },
     "byte 260 of a page is both"},
    {"page-in-block", assume_dense_pages, "is put at offset"},
    {"overlays-do-not-collide", assume_dense_pages, "and in block"},
    {"ring-rows-are-distinct",
     [](Code& code) {
       code.ring_row = [](Position at, const I32& rows) { return at.value % (rows - 1); };
     },
     "positions 0 and 3 share row 0"},
    {"ring-keeps-needed-rows",
     [](Code& code) {
       code.ring_row = [](Position at, const I32& rows) { return at.value / 2 % rows; };
     },
     "position 1 has then replaced position 0"},
    {"ring-bound-is-exact",
     [](Code& code) {
       code.ring_row = [](Position at, const I32& rows) { return at.value % (rows + 1); };
     },
     "a ring of 1 survives entries of 2 with 1 drafts"},
    {"window-reads-nothing-stale",
     [](Code& code) {
       code.first_in_window = [sound = code.first_in_window](const I32& history, I32 window,
                                                             I32 block) {
         return sound(history + 1, window, block);
       };
     },
     "the query at 2278 reads token 1279"},
    {"stale-range-never-shrinks",
     [](Code& code) {
       code.first_in_window = [sound = code.first_in_window](const I32& history, I32 window,
                                                             I32 block) {
         return sound(history % 65'536, window, block);
       };
     },
     "but not after 65536"},
    {"top-k-lists-own-tokens",
     [](Code& code) {
       code.listed_token = [sound = code.listed_token](Position query, auto... rest) {
         return sound(Position{query.value > 0 ? query.value - 1 : query.value}, rest...);
       };
     },
     "lists token"},
    {"top-k-in-own-pages",
     [](Code& code) {
       code.slot_to_attend = [sound = code.slot_to_attend](Spot spot, const I32&, I64 most) {
         return sound(spot, 128, most);
       };
     },
     "but gets slot"},
    {"lock-sets-one-cell", never_set_cells, "the cell of ordinal 0 is left at -1"},
    {"release-clears-one-cell", never_clear_cells, "let go while it is still locked"},
    {"rebase-replaces-one-cell", never_clear_cells, "locking block 0 at ordinal 0 finds 0"},
    {"rebase-replaces-one-cell",
     [](Code& code) {
       code.move_lock = [](ProtocolRow& row, const Ordinal& at, const BlockId& from,
                           const BlockId& to) {
         row.unlock(at, from);
         row.lock(at, to);
       };
     },
     "updates a cell 2 times"},
    {"suspend-clears-the-row", unlock_only(true, false), "still locked at ordinal 0"},
    {"suspend-clears-the-row", unlock_only(false, true), "still locked at ordinal -1"},
    {"resume-restores-the-row", never_set_cells, "the cell of ordinal 0 is left at -1"},
    {"bad-ordinal-has-no-cell",
     [](Code& code) {
       code.exchange_cell = [](const Ordinal& at, const BlockId& block, const CellAt& cell) {
         return std::exchange(cell(at), block);
       };
     },
     "touches a cell"},

    {"rank-has-every-block",
     [](Code& code) {
       code.rank_sizes = [](const Sizes& all, const I32& ranks) {
         return kernels::RankSizesOf<I32>{all.block_tokens / ranks, all.max_model_len / ranks};
       };
     },
     "ranks keeps"},
    {"blocks-hold-the-tokens", [](Code& code) { code.last_ordinal = code.whole_blocks; },
     "end at ordinal 0"},
    {"blocks-hold-the-tokens", off_by(1, &Code::tail_tokens), "and 1 more"},
    {"copy-moves-its-block",
     [](Code& code) {
       code.copied_bytes = [sound = code.copied_bytes](const Sizes& all, const I32& stride) {
         return all.kind == GroupKind::kRing ? sound(all, stride) / 2 : sound(all, stride);
       };
     },
     "byte 1024 of block 1 is in use, but a copy moves only 1024"},
    {"copy-moves-its-block",
     [](Code& code) {
       code.block_layout = [sound = code.block_layout](const Sizes& all, Tier, const I32& stride) {
         return sound(all, Tier::kDevice, stride);
       };
     },
     "block 1 is misjudged"},
    {"runs-keep-their-heads",
     [](Code& code) {
       code.head_run = [](const KvPart& part) {
         return kernels::HeadRunOf<I32>{part.heads, token_bytes(part)};
       };
     },
     "a run from head 0 puts head 1 at byte 1 of the page"},
    {"runs-keep-their-heads", off_by(1, &Code::dense_head_byte), "at byte 1 of a dense array"},
    {"pieces-cover-once",
     [](Code& code) {
       code.wide_pieces.piece_of = [](const I64& index, const I64& size, const I64&) {
         return kernels::PieceOf<I64>{index * size, size};
       };
     },
     "piece 0 of 1 elements has 2 from 0 on"},
    {"grid-cells-are-distinct",
     [](Code& code) {
       code.grid_index = [](const I64& row, const I64& width, const I64& column) {
         return widen(narrow(row * width + column));
       };
     },
     "does not fit 32 bits"},
    {"element-finds-its-row",
     [](Code& code) {
       code.halve_rows = [sound = code.halve_rows](Range& rows, const I32& element,
                                                   const ReadStart& start) {
         return sound(rows, element - 1, start);
       };
     },
     "the search for element"},
    {"element-finds-its-row", off_by(1, &Code::guessed_row), "is row 1 of 1"},
    {"entry-items-cover-once", off_by(-1, &Code::entry_item_count),
     "token 0 is in none of 0 items"},
    {"entry-items-cover-once", off_by(1, &Code::tokens_of_item, &Range::end), "from 0 up to 2"},
    {"entry-has-one-maker",
     [](Code& code) {
       code.has_whole_entry = [](const I32& before, const I32& tokens) { return before >= tokens; };
     },
     "0 items make an entry at position 0"},
    {"entry-has-one-maker",
     [](Code& code) {
       code.straddling_token = [](const Range& row, const Position& first, const I32& tokens) {
         const I32 token = row.first + tokens - 1 - first.value % tokens;
         return token < row.end ? token : -1;
       };
     },
     "2 items make an entry at position 0"},
    {"entry-reads-its-tokens",
     [](Code& code) {
       code.is_in_batch = [](const I32& back, const I32& before) { return back < before; };
     },
     "position 0 is sought in the wrong place"},
    {"entry-reads-its-tokens", off_by(1, &Code::ring_row_back), "is read from ring row 1"},
    {"ring-gets-the-last-tokens", off_by(1, &Code::first_for_ring), "starts at token 1"},
    {"lanes-cover-the-channels", off_by(1, &Code::lane_bias), "gets element 1 of the bias"},
    {"tiles-cover-the-entries", off_by(-32, &Code::tile_count), "move 0 tiles of 1 entries"},
    {"top-k-stays-in-its-row",
     [](Code& code) {
       code.stretch_from = [sound = code.stretch_from](auto... in) {
         return kernels::StretchOf<I32>{sound(in...).end, true};
       };
     },
     "the stretch from column 0 of 1 ends at 1"},
    {"plain-table-is-unchanged",
     [](Code& code) {
       code.is_plain = [sound = code.is_plain](Table table) {
         if (table.page_tokens == kMaxBlockTokens) table.page_tokens = 1;
         return sound(table);
       };
     },
     "takes pages of 65536 tokens on 1 ranks for pages of 1"},
    {"fast-top-k-agrees",
     [](Code& code) {
       code.fast_slot = [sound = code.fast_slot](const Table& table, const I32& row,
                                                 const Position& token, auto&&... rest) {
         return sound(table, row, Position{without_sign(token.value)}, rest...);
       };
     },
     "has slot -1, but leaves the signs at 0"}};

}  // namespace kvproof::proofs
