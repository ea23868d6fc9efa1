"""Starts vLLM's engine core. It takes tokens, so it needs no tokenizer and no processor."""

import types
from collections.abc import Callable
from typing import Any

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.model_executor.models import registry
from vllm.multimodal import MULTIMODAL_REGISTRY
from vllm.usage.usage_lib import UsageContext
from vllm.v1.engine.core import EngineCore

from kvproof import _core
from kvproof._engine import device
from kvproof._triton.patching import patched
from kvproof._vllm import worker
from kvproof._vllm.serve_line import GROWING_POOL, Settings

FIXED = {
    "load_format": worker.LOAD_FORMAT,
    "worker_cls": f"{worker.__name__}.Worker",
    "distributed_executor_backend": worker.Executor,
    "skip_tokenizer_init": True,
    "enforce_eager": True,
    "mm_processor_cache_gb": 0,
    "generation_config": "vllm",
    **dict.fromkeys([GROWING_POOL] * hasattr(AsyncEngineArgs, GROWING_POOL), False),
}


class _ImageInfo:
    """What the scheduler asks of a model's processor."""

    def __init__(self, model_config: Any, *_: object, **__: object) -> None:
        limit = model_config.get_multimodal_config().get_limit_per_prompt("image")
        self.supported_mm_limits = {"image": None}
        self.allowed_mm_limits = {"image": limit}
        self.ctx = types.SimpleNamespace(model_config=model_config)

    def get_mm_max_tokens_per_item(self, **_: object) -> dict[str, int]:
        return {"image": _core.MOST_IMAGE_TOKENS}


def _stand_in_for_processors() -> None:
    MULTIMODAL_REGISTRY.get_processing_info = _ImageInfo
    MULTIMODAL_REGISTRY._create_processing_info = _ImageInfo
    MULTIMODAL_REGISTRY.create_processor = lambda model_config, **_: types.SimpleNamespace(
        info=_ImageInfo(model_config)
    )


def config_of(settings: Settings) -> Any:
    # A new process would lack the stand-ins, and take half a minute.
    registry._run_in_subprocess = lambda inspect: inspect()
    _stand_in_for_processors()
    with device.starting():
        arguments = AsyncEngineArgs(**settings | FIXED)
        return arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)


def started(config: Any) -> tuple[Any, Callable[..., Any]]:
    """Once in a process. Also returns what makes another scheduler like the engine's own."""
    scheduler = config.scheduler_config.get_scheduler_cls()
    given: dict[str, Any] = {}

    def new_scheduler(**changes: Any) -> Any:
        given.update(changes)
        return scheduler(**given)

    with (
        device.starting(),
        patched(type(config.scheduler_config), get_scheduler_cls=lambda _: new_scheduler),
    ):
        return EngineCore(config, worker.Executor, False), new_scheduler
