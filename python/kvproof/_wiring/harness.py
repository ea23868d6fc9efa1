"""Serves steps through a pipeline. Reproducers copy from here, so it needs nothing of kvproof."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from kvproof._wiring.judge import Judge
from kvproof._wiring.memory import Misfit
from kvproof._wiring.steps import Geometry, Pipeline, Plan, Row, Step, stamps_of, step_of

__all__ = ["Geometry", "Pipeline", "Plan", "Row", "Server", "Step", "offers", "pipeline_of"]


def offers(pipeline: object, name: str) -> bool:
    """Whether it has this optional method. One that does not need two arguments is another."""
    method: Any = getattr(pipeline, name, None)
    if isinstance(pipeline, type) and inspect.isfunction(inspect.getattr_static(pipeline, name, 0)):
        method = functools.partial(method, None)
    try:
        parameters = inspect.signature(method).parameters.values()
    except (TypeError, ValueError):
        return False
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 2


def pipeline_of(
    factory: Callable[..., Pipeline], geometry: Geometry, plan: Plan, rank: int
) -> Pipeline:
    return factory(plan.num_blocks, plan.max_requests, *([rank] if geometry.ranks > 1 else []))


class Server:
    def __init__(self, geometry: Geometry, plan: Plan) -> None:
        self.geometry = geometry
        self.plan = plan

    def serve(
        self, factory: Callable[..., Pipeline], begin: Callable[[int], None] = lambda _: None
    ) -> None:
        """`begin` is told the index of each step before it runs."""
        geometry, plan = self.geometry, self.plan
        judges = [
            Judge(geometry, plan, rank, pipeline_of(factory, geometry, plan, rank))
            for rank in range(geometry.ranks)
        ]
        tells_attended = offers(judges[0].pipeline, "attended") and not geometry.ring_tokens
        for number in range(len(plan.steps)):
            begin(number)
            for judge in judges:
                judge.number = number
                self.copy(judge)
                self.step(judge, tells_attended)

    def copy(self, judge: Judge) -> None:
        pipeline: Any = judge.pipeline
        for source, destination in self.plan.copies[judge.number]:
            if not offers(pipeline, "copy"):
                raise Misfit("this history needs a method copy(source, destination)")
            pipeline.copy(source, destination)
            judge.check_copy(source, destination)

    def step(self, judge: Judge, tells_attended: bool) -> None:
        pipeline: Any = judge.pipeline
        stamps = [stamps_of(row) for row in judge.rows]
        step = step_of(judge.rows, stamps, self.geometry.null_block)
        pipeline.write(step)
        judge.check_ownership()

        def read(index: int) -> Any:
            return pipeline.read(step, index, judge.readable(judge.rows[index]))

        for index, row in enumerate(judge.rows):
            if judge.readable(row).size:
                judge.check_stamps(index, stamps[index], functools.partial(read, index))
                if not judge.has_changed:
                    raise Misfit("it reads its stamps back, but its `caches` never changed")
            if tells_attended:
                judge.check_attended(index, stamps[index], pipeline.attended(step, index))
