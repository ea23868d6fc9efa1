"""Each rule for an engine's own code is the one that fails for some mistake.

tests/invariants_test.cc does the same for the invariants of kvproof's cache.
"""

import pytest
import test_manager as managers
import test_manager_features as features
import test_wiring as wiring
import toy_engine
import toy_offload
from command_line import report_of
from test_contracts import masks_after_loading
from test_step import GROUP, STEP
from test_step_contracts import SKIPS_LATE_ROWS, edited
from test_subjects import first_page_only, slots_of, throws

import kvproof

LEVELS_OF_THE_CACHE = ("internal", "contract", "refinement")


def changes_its_input(block_table, token_rows, positions, page_tokens):
    slots = slots_of(block_table, token_rows, positions, page_tokens)
    positions += 1
    return slots


def kernel(subject, contract="slot_mapping"):
    return lambda: kvproof.check_kernel(contract, subject, shrink_seconds=0)


def pipeline(factory):
    return lambda: wiring.check(factory, shrink_seconds=0)


def manager(factory):
    return lambda: managers.check(factory, shrink_seconds=0)


def step(**change):
    return lambda: kvproof.check_step(**STEP | GROUP | change)


def triton_kernel(name):
    def check():
        pytest.importorskip("torch")
        pytest.importorskip("triton")
        import triton_mistakes

        getattr(triton_mistakes, name)()

    return check


MISTAKES = {
    **{rule: toy_engine.failing(mistake) for mistake, rule in toy_engine.MISTAKES.items()},
    **{
        rule: toy_engine.failing(mistake, toy_offload.Offloading)
        for mistake, rule in toy_offload.OFFLOAD_MISTAKES.items()
        if rule.startswith("DEVICE")
    },
    "KERNEL-1": kernel(first_page_only),
    "KERNEL-2": kernel(changes_its_input),
    "KERNEL-3": kernel(throws),
    "KERNEL-4": kernel(lambda positions: positions[:, None]),
    "KERNEL-5": kernel(masks_after_loading, "paged_attention"),
    "KERNEL-6": kernel(edited("state_update", *SKIPS_LATE_ROWS), "state_update"),
    "WIRE-1": pipeline(wiring.BlocksForPages),
    "WIRE-2": pipeline(wiring.ReadsByBatchRow),
    "WIRE-3": pipeline(wiring.NarrowTable),
    "WIRE-4": pipeline(wiring.ReadsWholeBlocks),
    "MGR-1": manager(managers.HitsItsLastToken),
    "MGR-2": manager(managers.HandsOutTheNullBlock),
    "MGR-3": manager(managers.SharesTheOpenBlock),
    "MGR-4": manager(managers.LeavesTheSaltOut),
    "MGR-5": manager(type("Stale", (managers.KeepsAState,), {"moves": 0})),
    "MGR-6": manager(managers.ReleasesTwice),
    "MGR-7": manager(managers.LeaksWhenPreempted),
    "MGR-8": manager(managers.PublishesOnlyAtTheEnd),
    "MGR-9": manager(managers.AnnouncesNothing),
    "MGR-10": manager(managers.RaisesOnALongHit),
    "MGR-11": manager(features.NeverEvicts),
    "MGR-12": manager(features.SendsWhatItFreed),
    "DUMP-1": step(block_table=[[1], [3]]),
    "DUMP-2": step(block_table=[[0, 2], [3, 0]]),
    "DUMP-3": step(slots=[8, 10, 14]),
    # With the cells of the table, one of the two slots would be wrong first.
    "DUMP-4": lambda: kvproof.check_step(
        **STEP, slots=[8, 9, 9], page_tokens=4, block_table_shape=(2, 2)
    ),
    "DUMP-5": step(block_table=[[1, 2], [2, 0]], slots=[8, 9, 10]),
    "DUMP-6": step(seq_lens=[1, 3]),
    "DUMP-7": step(block_table=None, block_table_shape=(2, 2), slots=[8, 9, 22]),
    "DUMP-8": step(seq_lens=[2, 3], block_table=[[1], [1]], slots=[4, 5, 6]),
    "DUMP-9": step(seq_lens=[8, 9], block_table=[[1, 2, 0], [3, 2, 4]], slots=None, strict=True),
    "DUMP-10": step(seq_lens=[6, 0], block_table=[[2], [2]], slots=None, state_mode="none"),
    "TRITON-1": triton_kernel("has_a_slot_past_the_pool"),
    "TRITON-2": triton_kernel("multiplies_in_32_bits"),
    "TRITON-3": triton_kernel("writes_for_padding"),
    "TRITON-4": triton_kernel("writes_the_null_block"),
    "TRITON-5": triton_kernel("gives_two_tokens_one_slot"),
    "TRITON-6": triton_kernel("breaks_its_own_hint"),
    "FORMULA-1": lambda: kvproof.prove_formula(
        lambda page: page * 65_536, {"page": kvproof.Int(0, 32_768)}, below=2**40
    ),
}


def test_every_listed_rule_has_a_mistake_here():
    rules = report_of("invariants")["invariants"]
    assert {one["id"] for one in rules if one["level"] not in LEVELS_OF_THE_CACHE} == set(MISTAKES)


@pytest.mark.parametrize("rule", MISTAKES)
def test_a_rule_is_the_one_that_fails(rule):
    with pytest.raises(kvproof.Failure) as failure:
        MISTAKES[rule]()
    assert failure.value.invariant == rule
