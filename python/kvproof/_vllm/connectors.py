"""What vLLM's connectors need in place of a driver and a network, and how they are scaled down."""

import copy
import ctypes
import importlib
import importlib.util
import re
import sys
import traceback
import types
from collections.abc import Iterator
from typing import Any

import torch
from vllm.distributed.device_communicators import cuda_wrapper
from vllm.distributed.kv_transfer.kv_connector.v1.base import KVConnectorBase_V1
from vllm.utils.math_utils import cdiv

from kvproof._engine import absent
from kvproof._engine.device import copies, work
from kvproof._engine.device.standing_in import Runtime
from kvproof._engine.transports import sockets
from kvproof._outcomes import Undecided

Extra = dict[str, Any]

WITH_A_HOST_POOL = ("OffloadingConnector", "SimpleCPUOffloadConnector")
SELF_CONTAINED = (*WITH_A_HOST_POOL, "NixlConnector", "MultiConnector")
NAMES_A_PLACE = re.compile(r"(?!.*module)([\w.]+[_.])?(path|dir|directory|local_disk)")
BATCH_COPIES = "vllm.v1.simple_kv_offload.cuda_mem_ops"
HOST_PAGE_BYTES = 4096
USUAL_BLOCK_TOKENS = 16
MOST_BLOCKS_IN_A_CHUNK = 3
_batch_copy = copies.BATCH_COPY(copies.copy_batch_as_the_driver)


def connectors_in(config: Any) -> Iterator[tuple[str, Extra]]:
    """Of a KVTransferConfig, or of the dict that a MultiConnector has for one."""
    fields = config if isinstance(config, dict) else vars(config) if config else {}
    if fields.get("kv_connector"):
        extra = fields.setdefault("kv_connector_extra_config", {})
        yield fields["kv_connector"], extra
        for inner in extra.get("connectors", ()):
            yield from connectors_in(inner)


def may_run_other_code(setting: str, value: Any) -> bool:
    """Other connectors and tiers have settings of their own that start programs or import them."""
    if setting != "kv_transfer_config":
        return setting == "kv_offloading_backend"
    all_tiers = (
        (name, {tier.get("type") for tier in extra.get("secondary_tiers", ())})
        for name, extra in connectors_in(value)
    )
    return any(name not in SELF_CONTAINED or tiers - {"fs"} for name, tiers in all_tiers)


def joins_two_engines(config: Any) -> bool:
    return any("Nixl" in name for name, _ in connectors_in(config))


def has_host_pool(config: Any) -> bool:
    return any(name in WITH_A_HOST_POOL for name, _ in connectors_in(config))


def has_transfers_that_fail(config: Any) -> bool:
    """A synchronous load that fails ends the server, as did any copy before there were engines."""
    offloads = any(
        name == "OffloadingConnector" and not extra.get("sync_load_budget_bytes")
        for name, extra in connectors_in(config)
    )
    recovers = offloads and importlib.util.find_spec("vllm.v1.kv_offload.cpu.engines") is not None
    return recovers or joins_two_engines(config)


def _with_places_here(value: Any, name: str = "") -> Any:
    if isinstance(value, dict):
        return {key: _with_places_here(one, key) for key, one in value.items()}
    if isinstance(value, list):
        return [_with_places_here(one, name) for one in value]
    return name if value and isinstance(value, str) and NAMES_A_PLACE.fullmatch(name) else value


def for_a_check(config: Any, engine: int) -> Any:
    """Its files go to the working folder, of which each history has its own copy."""
    own = copy.copy(config)
    own.engine_id = f"engine-{engine}"
    own.kv_connector_extra_config = _with_places_here(config.kv_connector_extra_config)
    return own


def _block_bytes(pool: Any) -> int:
    def of_group(group: Any) -> int:
        if hasattr(group, "kv_cache_specs"):
            return sum(spec.page_size_bytes for spec in group.kv_cache_specs.values())
        spec = group.kv_cache_spec
        is_of_all_layers = hasattr(spec, "kv_cache_specs")
        return int(spec.page_size_bytes * (1 if is_of_all_layers else len(group.layer_names)))

    return getattr(pool, "max_stage_bytes_per_block", 0) or max(map(of_group, pool.kv_cache_groups))


def scale_host_pools(config: Any, pool: Any, blocks: int, has_own_blocks: bool) -> None:
    """Only now are the bytes of a block known."""
    ranks = config.parallel_config.world_size
    for name, extra in connectors_in(config.kv_transfer_config):
        if name not in WITH_A_HOST_POOL:
            continue
        if extra.get("block_size") and not has_own_blocks:
            in_a_chunk = min(
                max(int(extra["block_size"]) // USUAL_BLOCK_TOKENS, 1), MOST_BLOCKS_IN_A_CHUNK
            )
            extra["block_size"] = in_a_chunk * config.cache_config.block_size
        if extra.get("blocks_per_chunk") and not has_own_blocks:
            extra["blocks_per_chunk"] = min(int(extra["blocks_per_chunk"]), MOST_BLOCKS_IN_A_CHUNK)
        extra.pop("num_cpu_blocks", None)
        # A lazy one copies two steps' worth of free blocks ahead, and for ever if those do not fit.
        step_blocks = cdiv(
            config.scheduler_config.max_num_batched_tokens, config.cache_config.block_size
        )
        ahead = (
            2 * (step_blocks + 2) * len(pool.kv_cache_groups) if extra.get("lazy_offload") else 0
        )
        size_bytes = (blocks + ahead) * cdiv(_block_bytes(pool), HOST_PAGE_BYTES) * HOST_PAGE_BYTES
        extra["cpu_bytes_to_use"] = size_bytes * ranks
        for key in ("cpu_bytes_to_use_per_rank", "disk_capacity_bytes"):
            if key in extra:
                extra[key] = size_bytes


def _swap_blocks_batch(sources: Any, targets: Any, sizes: Any, *_: object) -> None:
    if work.DEVICE.fails():
        raise RuntimeError("cuMemcpyBatchAsync failed")
    with torch._C.DisableTorchFunction():
        copies.copy_batch(targets.numpy(), sources.numpy(), sizes.numpy(), work.current_stream())


def _swap_blocks(source: Any, target: Any, block_bytes: int, pairs: Any) -> None:
    with torch._C.DisableTorchFunction():
        offsets = pairs.numpy() * block_bytes
        targets, sources = target.data_ptr() + offsets[:, 1], source.data_ptr() + offsets[:, 0]
        copies.copy_batch(targets, sources, [block_bytes] * len(offsets), work.current_stream())


def _refuse_compiled_kernels(name: str) -> None:
    for frame, _ in traceback.walk_stack(None):
        if isinstance(connector := frame.f_locals.get("self"), KVConnectorBase_V1):
            raise Undecided(f"{type(connector).__name__} calls {name}, which needs a real card")


def stand_in_for_the_driver() -> None:
    operators = torch.ops._C_cache_ops
    operators.swap_blocks_batch, operators.swap_blocks = _swap_blocks_batch, _swap_blocks
    cuda_wrapper.CudaRTLibrary.__new__ = lambda *_: Runtime()
    driver: Any = importlib.import_module("cuda.bindings").driver
    address = ctypes.cast(_batch_copy, ctypes.c_void_p).value
    driver.cuGetProcAddress = lambda *_: (driver.CUresult.CUDA_SUCCESS, address, None)


def prepare_for(config: Any) -> None:
    """Before an engine with this KVTransferConfig starts."""
    absent.watchers[:] = [_refuse_compiled_kernels]
    if any(name == "SimpleCPUOffloadConnector" for name, _ in connectors_in(config)):
        hip = types.SimpleNamespace(hipMemcpyBatchAsync=_batch_copy)
        vars(importlib.import_module(BATCH_COPIES))["_load_hip_runtime"] = lambda: hip
    sockets.install()
    # Without these it moves data with torch.
    vars(sys)["modules"].update(dict.fromkeys(("lmcache.cuda_ops", "lmcache.c_ops")))
