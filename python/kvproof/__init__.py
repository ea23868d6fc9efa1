"""Tests a paged KV cache's kernels, wiring and manager against a reference model."""

import sys

from kvproof import _former_modules, managers
from kvproof._cache import Event, Item, Manager, Model, Result
from kvproof._engine.check import check_engine
from kvproof._formula.prove import Int, Table, prove_formula
from kvproof._kernel.check import check_kernel
from kvproof._kernel.conventions import Conventions
from kvproof._manager.check import check_manager
from kvproof._outcomes import Failure, Finding, Report, Undecided
from kvproof._step import check_step
from kvproof._triton.facts import assume
from kvproof._triton.prove import prove_kernel
from kvproof._triton.run import run_triton
from kvproof._wiring.check import check_pipeline
from kvproof._wiring.steps import Pipeline, Step

__all__ = [
    "Conventions",
    "Event",
    "Failure",
    "Finding",
    "Int",
    "Item",
    "Manager",
    "Model",
    "Pipeline",
    "Report",
    "Result",
    "Step",
    "Table",
    "Undecided",
    "assume",
    "check_engine",
    "check_kernel",
    "check_manager",
    "check_pipeline",
    "check_step",
    "managers",
    "prove_formula",
    "prove_kernel",
    "run_triton",
]

_former_modules.restore(sys.modules[__name__])
