"""`prove_kernel`. torch and Triton are imported only when it is called."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

from kvproof import _core
from kvproof._outcomes import Report, Undecided
from kvproof._subjects.running import seconds
from kvproof._triton.facts import kept_in
from kvproof._triton.proof import Proof, prove_one
from kvproof._triton.run import is_for_gpu

if TYPE_CHECKING:
    from kvproof._triton.front_end import Launch


def follow_writes(launch: Launch, proof: Proof) -> None:
    """Notes what a launch may write. One that builds a table is run, for later guesses."""
    from kvproof._triton.changes import note_write
    from kvproof._triton.native import native

    try:
        made, lowered = native(launch), launch.lower()
    except _core.Unsupported:
        return  # It is undecided, and so is the whole.
    for place, tensor in enumerate(made.tensors):
        is_behind_raw_pointer = place >= len(launch.tensors)
        if is_behind_raw_pointer or tensor.element_size() * 8 in lowered.written_integer_bits:
            note_write(tensor, "kernel")
    tensors = [tensor for _, tensor in launch.tensors]
    if not lowered.stores_integers or any(tensor.is_meta for tensor in tensors):
        return
    if not is_for_gpu(launch):
        with contextlib.suppress(_core.Unsupported):
            _core.run_launch(made.launch, False)
    elif proof.status == "proved" and not any(kept_in(one.untyped_storage()) for one in tensors):
        launch.run_as_usual()  # With facts, its present contents may be illegal.


def proofs_of(launch: Callable[[], object], timeout: float) -> list[Proof]:
    """One for each launch, and for each config of an autotuner."""
    from kvproof._triton.changes import proving
    from kvproof._triton.copied_facts import FollowingFacts
    from kvproof._triton.front_end import intercepting
    from kvproof._triton.stand_in import stand_in_gpu

    proofs = []

    def prove(captured: Launch) -> None:
        proofs.append(prove_one(captured, timeout))
        if proofs[-1].status != "empty" and not captured.is_trial:
            follow_writes(captured, proofs[-1])

    with stand_in_gpu(), proving(), FollowingFacts(), intercepting(prove, every_config=True):
        try:
            launch()
        except Exception:
            # It may have tripped over what a refuted launch did.
            if not any(proof.failures for proof in proofs):
                raise
    return proofs


def prove_kernel(launch: Callable[[], object], *, timeout: float = 60) -> Report:
    """Proves the Triton kernels that `launch` launches, for all programs, lanes and index contents.

    No access leaves its tensor, no address overflows, padding writes nothing, reserved rows are not
    written, and nothing races. Facts come from `assume`. Without any they are guessed from the
    data, and the pool is grown to 2^32 elements. The report says what shapes and facts it is for.

    Args:
        launch: Takes no arguments. Its tensors may be on the CPU, a GPU or `meta`. Its kernels are
            not run, but for those that store integers.
        timeout: Seconds for each launch, and for each config of an autotuner.

    Raises:
        Failure: With the smallest counterexample, and the kernel's `file` and `line`. For an
            overflow, its `counterexample` has "safe_rows" and "safe_bytes".
        Undecided: If there is neither a proof nor a counterexample that runs, or nothing to prove.
    """
    __tracebackhide__ = True
    if not callable(launch):
        raise TypeError(
            f"prove_kernel takes a function that launches kernels, not a {type(launch).__name__}; "
            "write prove_kernel(lambda: kernel[grid](...))"
        )
    proofs = proofs_of(launch, seconds("timeout", timeout))

    def texts(*statuses: str) -> list[str]:
        return list(dict.fromkeys(proof.text for proof in proofs if proof.status in statuses))

    if refuted := [proof for proof in proofs if proof.failures]:
        failure = refuted[0].failures[0]
        failure.args = ("\n".join(texts("refuted")),)
        raise failure
    if texts("undecided") or not texts("proved"):
        found = texts("undecided") + texts("proved", "empty")
        raise Undecided("\n".join(found or ["the function launched no Triton kernel"]))
    return Report("\n".join(texts("proved", "empty")))
