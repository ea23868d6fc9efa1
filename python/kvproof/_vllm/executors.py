"""Executors whose workers are tasks, and which fetch a step's output only when it is asked for."""

import concurrent.futures
import copy
import functools
import pickle
import threading
import types
from collections.abc import Callable
from typing import Any

from vllm.platforms import current_platform
from vllm.v1.executor.multiproc_executor import MultiprocExecutor
from vllm.v1.executor.uniproc_executor import UniProcExecutor
from vllm.v1.outputs import AsyncModelRunnerOutput
from vllm.v1.serial_utils import run_method
from vllm.v1.worker.worker_base import WorkerWrapperBase

from kvproof._engine.processes.collectives import Member, World
from kvproof._engine.processes.tasks import Process, here, results_of

# Called with the engine's config and its pool's, before any connector is made.
before_connectors: list[Callable[[Any, Any], None]] = []


class _Deferred(concurrent.futures.Future[Any]):
    def __init__(self, work: Any, *arguments: Any) -> None:
        super().__init__()
        self.work: Callable[[], Any] | None = functools.partial(work, *arguments)

    def result(self, timeout: float | None = None) -> Any:
        if self.work is not None:
            work, self.work = self.work, None
            self.set_result(work())
        return super().result()


class FirstRank(UniProcExecutor):  # type: ignore[misc]
    """In the engine's own process. Any other ranks do not run."""

    def _distributed_args(self) -> tuple[str, int, int]:
        """The usual ones come from probing for an address and a port."""
        return "env://", 0, 0

    def _init_executor(self) -> None:
        here.process.member = Member(World(self.parallel_config.world_size, running=1), 0)
        super()._init_executor()
        self.ranks = [(here.process, self.driver_worker)]
        if getattr(self, "async_output_thread", None) is not None:
            self.async_output_thread = types.SimpleNamespace(submit=_Deferred)

    def initialize_from_config(self, pools: list[Any]) -> Any:
        for change in before_connectors:
            change(self.vllm_config, pools[0])
        return super().initialize_from_config(pools)


class AllRanks(MultiprocExecutor):  # type: ignore[misc]
    """Each has a process, and its own copy of all that it is sent."""

    def _init_executor(self) -> None:
        self.world_size = self.parallel_config.world_size
        self.output_rank = self._get_output_rank()
        world, core = World(self.world_size, self.world_size), here.process
        self.ranks = []
        for rank in range(self.world_size):
            process = Process(f"{core.name} rank {rank}".strip(), core.engine, core.card + rank)
            process.member = Member(world, rank)
            self.ranks.append((process, WorkerWrapperBase(rpc_rank=0, global_rank=rank)))
        self._on_each(self._start_rank)

    def _on_each(self, work: Callable[[Any], Any]) -> list[Any]:
        return results_of(
            [process.begin(functools.partial(work, worker)) for process, worker in self.ranks]
        )

    def _start_rank(self, worker: Any) -> None:
        config, rank = copy.deepcopy(self.vllm_config), here.process.member.rank
        options = {
            "vllm_config": config,
            "local_rank": 0,
            "rank": rank,
            "distributed_init_method": "env://",
            "is_driver_worker": self._is_driver_worker(rank),
            "shared_worker_lock": threading.Lock(),
        }
        worker.init_worker([options])
        worker.init_device()
        worker.load_model()
        current_platform.update_block_size_for_backend(config)

    def initialize_from_config(self, pools: list[Any]) -> Any:
        for config in (self.vllm_config, *(worker.vllm_config for _, worker in self.ranks)):
            for change in before_connectors:
                change(config, pools[0])
        return super().initialize_from_config(pools)

    def collective_rpc(
        self,
        method: Any,
        timeout: float | None = None,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
        non_block: bool = False,
        unique_reply_rank: int | None = None,
        **aggregators: Any,
    ) -> Any:
        sent = pickle.dumps((args, kwargs or {}))
        outputs = self._on_each(lambda worker: run_method(worker, method, *pickle.loads(sent)))

        def answer() -> Any:
            for rank, (process, _) in enumerate(self.ranks):
                # A real one is held back by the collectives of the model, which do not run here.
                if isinstance(outputs[rank], AsyncModelRunnerOutput):
                    outputs[rank] = process.call(outputs[rank].get_output)
            result = outputs if unique_reply_rank is None else outputs[unique_reply_rank]
            for aggregator in filter(None, aggregators.values()):
                result = aggregator.aggregate(outputs, output_rank=unique_reply_rank or 0)
            return result

        # Answers are read in the order of their calls.
        earlier, future = (
            getattr(self, "last_answer", None),
            _Deferred(lambda: (earlier and earlier.result(), answer())[1]),
        )
        self.last_answer = future
        return future if non_block else future.result()

    def check_health(self) -> None:
        pass

    shutdown = check_health
