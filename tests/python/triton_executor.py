"""The executor alone. Unlike `run_triton`, it never falls back on Triton's interpreter."""

from kvproof import _core
from kvproof._triton.front_end import intercepting
from kvproof._triton.native import native


def executed(kernel, grid, *args, finds_races=True, **kwargs):
    runs = []

    def run(launch):
        made = native(launch)
        runs.append(_core.run_launch(made.launch, finds_races=finds_races))

    with intercepting(run):
        kernel[grid if isinstance(grid, tuple) else (grid,)](*args, **kwargs)
    (only,) = runs
    return only


def passes(kernel, grid, *args, **kwargs):
    run = executed(kernel, grid, *args, **kwargs)
    assert not run.rule, run.detail
    return run
