"""vLLM's own GPU worker and executor, less the weights, the memory profile and the warm-up."""

import contextlib
import importlib
import types
from typing import Any

import torch
from vllm.distributed import parallel_state
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.base_loader import BaseModelLoader
from vllm.model_executor.model_loader.utils import initialize_model
from vllm.platforms import current_platform
from vllm.v1.executor.uniproc_executor import UniProcExecutor
from vllm.v1.worker import gpu_worker

from kvproof._engine import device
from kvproof._vllm.probe import Probe

LOAD_FORMAT = "kvproof"
USUAL_SHARE = 0.92  # Of the memory, where vLLM would measure what is free.


@register_model_loader(LOAD_FORMAT)
class Loader(BaseModelLoader):  # type: ignore[misc]
    probe: Probe

    def download_model(self, *_: object) -> None:
        pass

    def load_weights(self, *_: object) -> None:
        pass

    def load_model(self, vllm_config: Any, model_config: Any, **options: Any) -> Any:
        with self.probe.noting_layers() as take_over:
            with device.without_weights(model_config.dtype):
                model = initialize_model(
                    vllm_config=vllm_config, model_config=model_config, **options
                )
            take_over(model, model_config)
        return model


class Worker(gpu_worker.Worker):  # type: ignore[misc]
    def init_device(self) -> None:
        self.device = torch.device("cpu")
        _join_no_ranks(self.parallel_config.world_size)
        gpu_worker.init_worker_distributed_environment(self.vllm_config, 0, "env://", 0, "fake")
        gpu_worker.init_workspace_manager(self.device)
        is_v2 = getattr(self, "use_v2_model_runner", True)
        module = "vllm.v1.worker." + ("gpu.model_runner" if is_v2 else "gpu_model_runner")
        runner = importlib.import_module(module).GPUModelRunner(self.vllm_config, self.device)
        _without_adapter_weights(runner)
        self.model_runner = runner
        self.probe = Loader.probe = Probe(self.vllm_config, runner)

    def _maybe_get_memory_pool_context(self, *_: object, **__: object) -> Any:
        return contextlib.nullcontext()

    _scoped_allocator_max_split = _maybe_get_memory_pool_context

    def determine_available_memory(self) -> int:
        """A real one has a little less, as it also measures activations and graphs."""
        cache = self.cache_config
        usable = current_platform.get_device_total_memory() * (
            cache.gpu_memory_utilization or USUAL_SHARE
        )
        return int(cache.kv_cache_memory_bytes or usable - self.probe.weight_bytes)

    def compile_or_warm_up_model(self) -> Any:
        return types.SimpleNamespace(language_model=0.0, encoder=0.0)

    def sleep(self, *_: object, **__: object) -> None:
        self.probe.lose_memory()

    def wake_up(self, *_: object, **__: object) -> None:
        pass


class Executor(UniProcExecutor):  # type: ignore[misc]
    def _distributed_args(self) -> tuple[str, int, int]:
        """The usual ones come from probing for an address and a port."""
        return "env://", 0, 0

    def _init_executor(self) -> None:
        super()._init_executor()
        # Where there is one, it would fetch a step's output at a time that no history chose.
        if getattr(self, "async_output_thread", None) is not None:
            self.async_output_thread = types.SimpleNamespace(submit=_Deferred)


class _Deferred:
    def __init__(self, work: Any, *arguments: Any) -> None:
        self.result = lambda: work(*arguments)

    def done(self) -> bool:
        return False


def _join_no_ranks(ranks: int) -> None:
    device.be_the_first_of(ranks)
    make_group = parallel_state.GroupCoordinator.__init__

    def silent_group(group: Any, **options: Any) -> None:
        alone = {"use_device_communicator": False, "use_message_queue_broadcaster": False}
        make_group(group, **options | alone)

    parallel_state.GroupCoordinator.__init__ = silent_group
    parallel_state._node_count = lambda _: 1


def _without_adapter_weights(runner: Any) -> None:
    """An adapter still changes what is cached, since the judge knows each request's."""
    runner.load_lora_model = lambda model, *_: model
    runner._set_active_loras = lambda *_, **__: None
