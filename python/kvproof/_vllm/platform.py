"""vLLM's own platform for a card, so that its own logic picks backends and block sizes."""

import importlib
import os
import warnings
from pathlib import Path
from typing import Any

import torch

from kvproof._engine.absent import stand_in_for_modules, stand_in_for_operators
from kvproof._engine.cards import Card
from kvproof._engine.device.memory import view_from_card
from kvproof._engine.device.standing_in import stand_in_for
from kvproof._engine.transports import nixl

FIXED_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    "UCX_RCACHE_MAX_UNRELEASED": "1024",  # Or it warns that NIXL was imported too early.
    # The others map one process's memory into another.
    "VLLM_PP_TRANSPORT": "nccl",
    **{f"VLLM_USE_DIRECT_DCP_{what}": "0" for what in ("A2A", "Q_GATHER", "KV_GATHER")},
}
QUIET_ENVIRONMENT = {"VLLM_LOGGING_LEVEL": "CRITICAL", "TRANSFORMERS_VERBOSITY": "error"}
COMPILED = (
    r"vllm\._\w*C(_\w+)?",
    r"vllm\.(cumem_allocator|vllm_flash_attn\.(_vllm\w+|cute)|third_party\.(deep_gemm|fmha_sm100))",
    r"flashinfer\w*|deep_gemm|cutlass|quack|tilelang|tvm_ffi|xgrammar|tokenspeed\w*|humming|cuda\.bindings",
)
COMPILED_FOR_AMD = ("amdsmi", "aiter", "flash_attn")
OPERATOR_SPACES = r"_(\w+_)?C(_\w+)?"


def _answer(value: object) -> Any:
    return classmethod(lambda *_, **__: value)


def _answer_for_planners(card: Card) -> None:
    """These compiled functions choose no address. They share out a kernel's work."""
    torch.ops._C.get_cuda_view_from_cpu_tensor = view_from_card
    torch.ops._C.weak_ref_tensor = lambda tensor: tensor
    torch.ops._vllm_fa3_C.get_scheduler_metadata = lambda *_, **__: torch.zeros(
        1, dtype=torch.int32, device="cuda"
    )
    torch.ops._flashmla_extension_C.get_mla_decoding_metadata_dense_fp8 = lambda lengths, *_: (
        torch.zeros((1, 8), dtype=torch.int32, device="cuda"),
        torch.zeros(len(lengths) + 1, dtype=torch.int32, device="cuda"),
    )
    deep_gemm: Any = importlib.import_module("deep_gemm")
    deep_gemm.get_num_sms = lambda: card.compute_units
    deep_gemm.get_paged_mqa_logits_metadata = lambda *_, **__: torch.zeros(
        (card.compute_units + 1, 2), dtype=torch.int32, device="cuda"
    )


def install(card: Card, folder: Path) -> None:
    """Before anything imports vLLM."""
    os.environ.update(QUIET_ENVIRONMENT | dict(os.environ) | FIXED_ENVIRONMENT)
    warnings.simplefilter("ignore", UserWarning)
    # What it learns under these stand-ins must not get into the cache of a real server.
    os.environ["VLLM_CACHE_ROOT"] = str(folder / "cache")
    stand_in_for_modules((*COMPILED, *(COMPILED_FOR_AMD if card.amd_architecture else ())))
    stand_in_for_operators(OPERATOR_SPACES)
    stand_in_for(card)
    nixl.install()
    _answer_for_planners(card)

    import vllm.platforms
    from vllm.platforms.interface import DeviceCapability

    if card.amd_architecture:
        importlib.import_module("amdsmi").amdsmi_get_gpu_asic_info = lambda _: {  # type: ignore[attr-defined]
            "target_graphics_version": card.amd_architecture
        }
        real = importlib.import_module("vllm.platforms.rocm").RocmPlatform
    else:
        real = importlib.import_module("vllm.platforms.cuda").NonNvmlCudaPlatform
    answers = {
        "get_device_capability": DeviceCapability(*card.capability),
        "get_device_name": card.name,
        "get_device_total_memory": card.memory_bytes,
        "get_current_memory_usage": 0,
        "device_count": 8,
        "is_fully_connected": True,
        "is_confidential_compute": False,
        # Kernels then hold no assembly to overlap their launches.
        "is_arch_support_pdl": False,
        "set_device": None,
    }
    members = {name: _answer(value) for name, value in answers.items()}
    platform = type("Platform", (real,), members | {"dispatch_key": "CPU"})()
    vllm.platforms.current_platform = vllm.platforms._current_platform = platform
