// What lists of blocks, rings and windows keep, for a history of any length.
#include "proofs/lemmas.h"
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

// A step computes one token and `drafts` more after `history`. Its first `accepted` tokens stand.
struct DraftStep {
  Term history;
  Term accepted;
  Term needed;   // A token of the entry that is then open.
  Term written;  // The same or a later token, which this step or an earlier one has written.

  Fact can_happen(const Term& entry_tokens, const Term& drafts) const {
    const Term length = history + accepted;
    return history >= 0 && in_range(accepted, 1, drafts + 2) &&
           in_range(needed, length - length % entry_tokens, length) &&
           in_range(written, needed, history + drafts + 1);
  }

  Fact overwrites(const Code& code, const I32& ring_tokens) const {
    return written != needed && code.ring_row(Position{I32(written)}, ring_tokens).term ==
                                    code.ring_row(Position{I32(needed)}, ring_tokens);
  }
};

struct Window {
  explicit Window(const Geometry& geometry)
      : g(geometry),
        has_chunks(g.subject.known.contains("chunk_tokens") ? g.subject.known.at("chunk_tokens") > 0
                                                            : g.proof.either()),
        reach_tokens(g.size(has_chunks ? "chunk_tokens" : "window_tokens", 2, kMaxModelLen)),
        sink_tokens(g.size("sink_tokens", 0, kMaxModelLen)) {
    // A block goes stale on all ranks at once, so this counts the tokens of all.
    const auto ranks = g.subject.known.find("ranks");
    if (ranks == g.subject.known.end() || ranks->second == 1) return;
    block_tokens = I32(block_tokens.term * ranks->second);
    max_model_len = max_model_len * ranks->second;
  }

  Fact is_stale(const Term& ordinal, const I32& history) const {
    const Term begin = g.code.first_after_sinks(sink_tokens, block_tokens).value;
    const auto& first_needed = has_chunks ? g.code.first_in_chunk : g.code.first_in_window;
    return in_range(ordinal, begin, first_needed(history, reach_tokens, block_tokens).value);
  }

  // Past the sinks.
  Fact attends(const Term& query, const Term& key) const {
    return has_chunks ? query / reach_tokens == key / reach_tokens : query - key < reach_tokens;
  }

  // A claim about chunks has its own words, so that it must be reached on its own.
  std::string words(const std::string& text) const {
    return has_chunks ? "with chunks, " + text : text;
  }

  const Geometry& g;
  bool has_chunks;
  I32 reach_tokens;  // Of a window or a chunk.
  I32 sink_tokens;
  I32 block_tokens = g.sizes.block_tokens;
  Term max_model_len = g.sizes.max_model_len;
};

}  // namespace

// `expansion_keeps_address` shows that a kernel finds position p at ordinal p / block_tokens.
void blocks_hold_the_tokens(Proof& proof, const Code& code) {
  const I32 size = any_int(proof, "block_tokens", 1, kMaxBlockTokens + 1);
  const I32 tokens = any_int(proof, "tokens", 0, kMaxModelLen + 1);
  const Term whole = code.whole_blocks(tokens, size);
  const Term tail = code.tail_tokens(tokens, size);
  proof.claim(whole * size + tail == tokens && in_range(tail, 0, size),
              {"{} tokens make {} blocks of {}, and {} more", {tokens, whole, size, tail}});
  proof.hint(
      multiples_are_ordered((tokens.term + size - 1) / size, (tokens.term - 1) / size + 1, size));
  proof.hint(multiples_are_ordered((tokens.term + size - 1) / size, 1, size));
  const Term last = choose(tokens.term == 0, -1, (tokens.term - 1) / size);
  const Term blocks = code.blocks_for(tokens, size);
  const Term found_last = code.last_ordinal(tokens, size);
  proof.claim(
      blocks == last + 1 && found_last == last,
      {"{} tokens get {} blocks of {}, and end at ordinal {}", {tokens, blocks, size, found_last}});
}

void ring_rows_are_distinct(const Geometry& g) {
  const I32& ring_tokens = g.sizes.ring_tokens;
  const I32 first = any_int(g.proof, "position", 0, kMaxModelLen);
  const I32 last = any_int(g.proof, "later_position", first, first.term + ring_tokens);
  const Term row = g.code.ring_row(Position{first}, ring_tokens);
  const Term last_row = g.code.ring_row(Position{last}, ring_tokens);
  g.proof.claim(in_range(row, 0, ring_tokens),
                {"position {} gets row {} of {}", {first, row, ring_tokens}});
  g.proof.claim(implies(row == last_row, first.term == last),
                {"positions {} and {} share row {}", {first, last, row}});
}

void ring_keeps_needed_rows(const Geometry& g) {
  Proof& proof = g.proof;
  const I32& ring_tokens = g.sizes.ring_tokens;
  const Term entry_tokens = g.size("entry_tokens", 2, kMaxEntryTokens);
  const Term drafts = g.size("draft_tokens", 0, kMaxDraftTokens);
  const Term least = entry_tokens + drafts - 1;
  // A ring whose size is given is judged as it is.
  if (!g.subject.known.contains("ring_tokens")) proof.assume(ring_tokens >= least);
  const auto any = [&](const char* name) { return proof.any(name, 0, kMaxModelLen); };
  const DraftStep step{any("history"), any("accepted"), any("needed"), any("written")};
  proof.assume(step.can_happen(entry_tokens, drafts));
  proof.claim(!step.overwrites(g.code, ring_tokens),
              {"a step writes positions {} to {} and {} of them is accepted; position {} has then "
               "replaced position {} in the ring of {}, though its entry of {} is still open",
               {step.history, step.history + drafts, step.accepted, step.written, step.needed,
                ring_tokens, entry_tokens}},
              {"give the ring at least {} rows (entry_tokens + draft_tokens - 1)", {least}});
}

void ring_bound_is_exact(Proof& proof, const Code& code) {
  const Term entry_tokens = proof.any("entry_tokens", 2, kMaxEntryTokens);
  const Term drafts = proof.any("draft_tokens", 0, kMaxDraftTokens);
  const I32 ring_tokens = any_int(proof, "ring_tokens", 1, entry_tokens + drafts - 1);
  // The first entry lacks one token, and every draft is rejected.
  const DraftStep witness{entry_tokens - 2, 1, 0, ring_tokens};
  proof.hint(multiples_are_ordered(ring_tokens.term / ring_tokens, 1, ring_tokens));
  proof.claim(
      witness.can_happen(entry_tokens, drafts) && witness.overwrites(code, ring_tokens),
      {"a ring of {} survives entries of {} with {} drafts", {ring_tokens, entry_tokens, drafts}});
}

void window_reads_nothing_stale(const Geometry& g) {
  const Window window(g);
  const I32 history = any_int(g.proof, "history", 0, window.max_model_len);
  const Term query = g.proof.any("query", history, kMaxModelLen);
  const Term key = g.proof.any("key", 0, query);
  g.proof.assume(key < window.sink_tokens || window.attends(query, key));
  g.proof.claim(
      !window.is_stale(key / window.block_tokens, history),
      {window.words("the query at {} reads token {}, whose block is stale after {} tokens"),
       {query, key, history}});
}

void stale_range_never_shrinks(const Geometry& g) {
  const Window window(g);
  const I32 history = any_int(g.proof, "history", 0, window.max_model_len + 1);
  const I32 later = any_int(g.proof, "later_history", history, window.max_model_len + 1);
  const Term ordinal = g.proof.any("ordinal", 0, kMaxModelLen);
  const Fact was_stale = window.is_stale(ordinal, history);
  g.proof.claim(implies(was_stale, window.is_stale(ordinal, later)),
                {window.words("ordinal {} is stale after {} tokens, but not after {}"),
                 {ordinal, history, later}});
}

}  // namespace kvproof::proofs
