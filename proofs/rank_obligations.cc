// How context parallelism deals tokens to ranks. The other obligations take over from a position
// that is local to its rank.
#include "proofs/obligations.h"

namespace kvproof::proofs {
namespace {

Shard any_shard(Proof& proof) {
  const I32 ranks = any_int(proof, "ranks", 1, kMaxRanks + 1);
  const I32 interleave_tokens = any_int(proof, "interleave_tokens", 1, kMaxBlockTokens + 1);
  return {ranks, any_int(proof, "rank", 0, ranks), interleave_tokens};
}

}  // namespace

void token_has_one_owner(Proof& proof, const Code& code) {
  const Shard shard = any_shard(proof);
  const I32 position = any_int(proof, "position");
  const Term stored = code.stored_position(shard, Position{position}).value;
  if (position < 0)
    return proof.claim(stored == -1, {"position {} is stored at {}", {position, stored}});
  const Term owner = position.term / shard.interleave_tokens % shard.ranks;
  proof.claim(in_range(owner, 0, shard.ranks) &&
                  choose(shard.rank.term == owner, stored, Term(-1) - stored) >= 0,
              {"position {} belongs to rank {} of {}, and rank {} stores it at {}",
               {position, owner, shard.ranks, shard.rank, stored}});
}

// Every position is built in just one way from a round, a rank and an offset. A block is a whole
// number of rounds, and an entry lies within one run.
void runs_keep_their_order(Proof& proof, const Code& code) {
  const Shard shard = any_shard(proof);
  const Term round = proof.any("round", 0, kMaxModelLen);
  const Term offset = proof.any("offset", 0, shard.interleave_tokens.term - 1);
  const Term position = (round * shard.ranks + shard.rank) * shard.interleave_tokens + offset;
  proof.assume(in_range(position, 0, kMaxModelLen));
  const Term stored = code.stored_position(shard, Position{I32(position)}).value;
  const Term expected = round * shard.interleave_tokens + offset;
  proof.claim(stored == expected, {"rank {} of {} stores position {} at {}, not at {}",
                                   {shard.rank, shard.ranks, position, stored, expected}});
}

// By `runs_keep_their_order`, a rank has the same share of each block, one share after another.
void rank_has_every_block(Proof& proof, const Code& code) {
  const I32 ranks = any_int(proof, "ranks", 1, kMaxRanks + 1);
  const Term share = proof.any("share_tokens", 1, kMaxBlockTokens);
  Sizes config;
  config.block_tokens = I32(share * ranks);
  proof.assume(config.block_tokens.term <= kMaxBlockTokens);
  config.max_model_len = any_int(proof, "max_model_len", 1, kMaxModelLen + 1);
  const Term blocks = (config.max_model_len.term + config.block_tokens - 1) / config.block_tokens;
  proof.hint(multiples_are_ordered(share, config.block_tokens, blocks));
  const auto own = code.rank_sizes(config, ranks);
  proof.claim(own.block_tokens.term == share && own.max_model_len.term == blocks * share,
              {"of {} blocks of {} tokens, one of {} ranks keeps {} tokens in blocks of {}",
               {blocks, config.block_tokens, ranks, own.max_model_len, own.block_tokens}});
}

}  // namespace kvproof::proofs
