"""Proves each Triton kernel with which an engine keeps its books, at the sizes that it has."""

import re
from collections.abc import Callable

from kvproof._engine.kernels import Kernels
from kvproof._triton.front_end import Launch
from kvproof._triton.proof import Proof, prove_one

SECONDS_FOR_A_LAUNCH = 20
MOST_LAUNCHES_OF_A_KERNEL = 3
GRAVEST_FIRST = ("refuted", "undecided", "proved")


class KernelProofs(Kernels):
    def __init__(self, with_facts: Callable[[Launch], Launch]) -> None:
        super().__init__()
        self.with_facts = with_facts
        self.samplers: set[str] = set()
        self.proofs: dict[str, dict[object, Proof]] = {}

    def run(self, launch: Launch) -> None:
        # Those that sample touch neither a cache nor a table.
        has_floats = any(tensor.is_floating_point() for _, tensor in launch.tensors)
        is_wanted = not (has_floats and re.search("sampl|specul", launch.file))
        if not is_wanted:
            self.samplers.add(launch.name)
        known = self.proofs.setdefault(launch.name, {})
        is_new = launch.grid not in known and len(known) < MOST_LAUNCHES_OF_A_KERNEL
        if is_wanted and is_new and 0 not in launch.grid:
            stated = self.with_facts(launch)
            known[launch.grid] = prove_one(stated, SECONDS_FOR_A_LAUNCH, has_final_sizes=True)
        super().run(launch)

    def has_refutation(self) -> bool:
        return any(kernel["status"] == "refuted" for kernel in self.by_kernel())

    def by_kernel(self) -> list[dict[str, str]]:
        """The gravest verdict on each."""
        verdicts = []
        for name, proofs in self.proofs.items():
            for proof in sorted(proofs.values(), key=lambda one: GRAVEST_FIRST.index(one.status))[
                :1
            ]:
                status = "unknown" if proof.status == "undecided" else proof.status
                text = proof.text.partition("\n")[0] if status == "proved" else proof.text
                verdicts.append(
                    {"name": name, "status": status, "text": text, "detail": proof.text}
                )
        return verdicts
