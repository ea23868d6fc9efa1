"""What a started vLLM can do, and what a check of it leaves out."""

import vllm
from vllm.config import set_current_vllm_config

from kvproof._engine import model_config
from kvproof._engine.adapter import Declaration
from kvproof._vllm.clients import Clients
from kvproof._vllm.scaling import Scaled

SMALLEST_BLOCK_TOKENS = 16


def _least_block_tokens(clients: Clients) -> int:
    """A state decides the size of a block, and so does a backend that has no small ones."""
    groups = [group for own in clients.probe.runner.attn_groups for group in own]
    with set_current_vllm_config(clients.config):
        fits = all(group.backend.supports_block_size(SMALLEST_BLOCK_TOKENS) for group in groups)
    has_states = any(layer.is_state for layer in clients.layers())
    return SMALLEST_BLOCK_TOKENS if fits and not has_states else clients.block_tokens()


def _remarks(clients: Clients, scaled: Scaled) -> list[str]:
    runner = clients.probe.runner
    backends = sorted({group.backend.get_name() for own in runner.attn_groups for group in own})
    remarks = [
        f"runner {'V1' if hasattr(runner, 'input_batch') else 'V2'}, "
        f"{type(clients.core.scheduler).__name__}, backends {', '.join(backends)}",
        f"scaled down: {scaled.config_words()}",
        f"most histories draw blocks from {_least_block_tokens(clients)} tokens up, "
        "and a small window, budget and pool",
    ]
    if flags := scaled.line.without_effect:
        remarks.append(f"accepted, with no effect on the cache: {', '.join(flags)}")
    return remarks


def missing_from_layout(clients: Clients, scaled: Scaled) -> list[str]:
    """What the real deployment's layout may have, and this one lacks."""
    unchecked = {why: name for name, why in reversed(clients.probe.unchecked.items())}
    missing = [f'layers like "{name}", which have {why}' for why, name in unchecked.items()]
    if scaled.concessions.is_unquantized:
        missing.append(
            "its quantization, without which alone it starts, and any KV dtype that this sets"
        )
    return scaled.line.left_out + missing


def _not_checked(clients: Clients, scaled: Scaled, streams: bool) -> list[str]:
    missing = missing_from_layout(clients, scaled) + scaled.line.not_run
    for builder, why in scaled.concessions.builders.items():
        missing.append(f"{builder}, as {why}; the runner's tables are checked in its place")
    if not streams:
        missing.append(
            "streaming input, which its server does not take, and its states cannot bear"
        )
    return [
        *missing,
        "the kernels of attention and of states, but for their tables, slots and lengths",
    ]


def declaration_of(clients: Clients, scaled: Scaled, own_max_model_len: int) -> Declaration:
    config, probe, layers = clients.config, clients.probe, clients.layers()
    drafts, scheduling = config.speculative_config, config.scheduler_config
    has_states = any(layer.is_state for layer in layers)
    has_windows = any(layer.window_tokens or layer.chunk_tokens for layer in layers)
    streams = not has_states or "realtime" in probe.runner.get_supported_tasks()
    return Declaration(
        version=vllm.__version__,
        least_block_tokens=_least_block_tokens(clients),
        own_window_tokens=model_config.window_of(scaled.line.models["model"].config) * has_windows,
        own_max_model_len=own_max_model_len,
        groups=sum(-(-clients.block_tokens() // size) for size in clients.block_sizes()),
        has_chunks=any(layer.chunk_tokens for layer in layers),
        has_states=has_states,
        has_entries=any(layer.entry_tokens > 1 for layer in layers),
        draft_tokens=drafts.num_speculative_tokens if drafts else 0,
        has_drafter=len(probe.passes) > 1,
        caches_prefixes=bool(config.cache_config.enable_prefix_caching),
        chunks_prefill=bool(scheduling.enable_chunked_prefill),
        limits_chunks=bool(scheduling.long_prefill_token_threshold),
        has_priorities=scheduling.policy == "priority",
        adapters=config.lora_config.max_loras if config.lora_config else 0,
        takes_images=bool(probe.runner.supports_mm_inputs),
        streams=streams,
        sleeps=bool(config.model_config.enable_sleep_mode),
        remarks=_remarks(clients, scaled),
        not_checked=_not_checked(clients, scaled, streams),
    )
