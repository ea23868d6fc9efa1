"""What vLLM's runner guarantees of a batch, and a small one does not show."""

from kvproof._triton.facts import assume
from kvproof._triton.front_end import Launch

NAMES = ("query_start_loc_ptr", "cu_num_logits_ptr", "input_ids_ptr", "logits_indices_ptr")


def with_facts(launch: Launch) -> Launch:
    """Each request has a token, and no more logits than tokens, or than its drafts and one."""
    given = dict(launch.tensors)
    if not all(name in given for name in (*NAMES, "draft_tokens_ptr")):
        return launch
    own = launch.with_copies_of([given[name] for name in NAMES[:2]])
    starts, logits, tokens, places = (dict(own.tensors)[name] for name in NAMES)
    assume(starts, least=0, most=len(tokens), rising=(1, len(tokens)))
    assume(
        logits,
        least=0,
        most=len(places),
        rising=(1, 1 + given["draft_tokens_ptr"].shape[1]),
        where=lambda cell, i: (
            cell(logits, i + 1) - cell(logits, i) <= cell(starts, i + 1) - cell(starts, i)
        ),
    )
    return own
