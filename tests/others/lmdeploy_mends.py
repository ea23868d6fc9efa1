"""Each of these takes one cause in docs/findings.md out of LMDeploy."""

from lmdeploy.pytorch.paging.block_trie import BlockTrie
from lmdeploy.pytorch.paging.prefill_scheduler import _PrefillAdmissionAttempt
from lmdeploy_adapter import Lmdeploy


def shared_block_is_written_again(patch):
    """A sequence then takes the trie's block only once it has computed its own."""
    extend, commit = BlockTrie._extend_trie_path, Lmdeploy.commit

    def stopping_at_such_a_block(trie, seq, node, blocks):
        known, size = node, trie.block_size
        for ordinal in range(node.prefix_len // size, blocks):
            tokens = seq.history_cache[ordinal * size : (ordinal + 1) * size]
            if (known := known.children.get(trie._hash_block(tokens, ()))) is None:
                break
            if known.prefix_len > seq.num_history_ids:
                blocks, seq.is_stopped = ordinal, True
                break
        extend(trie, seq, node, blocks)

    def going_on_afterwards(adapter, request):
        commit(adapter, request)
        seq = adapter.sequences[request.id]
        if vars(seq).pop("is_stopped", False):
            limit, seq.kv_token_limit = seq.kv_token_limit, seq.num_history_ids
            adapter.scheduler.block_trie.allocate(seq)
            seq.kv_token_limit = limit

    patch.setattr(BlockTrie, "_extend_trie_path", stopping_at_such_a_block)
    patch.setattr(Lmdeploy, "commit", going_on_afterwards)


def hit_is_appended_after_a_private_block(patch):
    def has_private_tail(attempt):
        return attempt.seq.num_blocks > attempt.seq.num_history_ids // attempt.seq.block_size

    patch.setattr(_PrefillAdmissionAttempt, "_has_private_local_tail", has_private_tail)


ALL = [shared_block_is_written_again, hit_is_appended_after_a_private_block]
