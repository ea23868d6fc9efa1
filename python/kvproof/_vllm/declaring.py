"""What a started vLLM can do, and what a check of it leaves out."""

from typing import Any

import vllm
from vllm.config import CUDAGraphMode, set_current_vllm_config

from kvproof._engine import model_config
from kvproof._engine.adapter import FULL_SIZE, Declaration
from kvproof._vllm import connectors
from kvproof._vllm.clients import Clients
from kvproof._vllm.scaling import MOST_RANKS, Scaled
from kvproof._vllm.serve_line import OF_OTHER_RANKS, flag_of
from kvproof._vllm.served import Served

SMALLEST_BLOCK_TOKENS = 16


def _attention_groups(engine: Clients) -> list[Any]:
    return [group for probe in engine.probes for own in probe.runner.attn_groups for group in own]


def _least_block_tokens(served: Served) -> int:
    """A state decides the size of a block, and so does a backend that has no small ones."""
    engine = served.last
    with set_current_vllm_config(engine.config):
        fits = all(
            one.backend.supports_block_size(SMALLEST_BLOCK_TOKENS)
            for one in _attention_groups(engine)
        )
    has_states = any(layer.is_state for layer in served.layers())
    if fits and not has_states:
        return SMALLEST_BLOCK_TOKENS
    return engine.block_tokens() // int(engine.config.parallel_config.decode_context_parallel_size)


def _graph_mode(engine: Clients) -> Any:
    """The runner lowers it to what its backends can do."""
    return engine.probes[0].config.compilation_config.cudagraph_mode


def _engine_words(engine: Clients) -> str:
    backends = sorted({group.backend.get_name() for group in _attention_groups(engine)})
    names = [name for name, _ in connectors.connectors_in(engine.config.kv_transfer_config)]
    parts = [
        f"runner {'V1' if hasattr(engine.probes[0].runner, 'input_batch') else 'V2'}",
        type(engine.core.scheduler).__name__,
        f"graphs {_graph_mode(engine).name}",
        *names,
        f"backends {', '.join(backends)}",
    ]
    return (engine.process.name and f"{engine.process.name}: ") + ", ".join(parts)


def _remarks(served: Served, all_scaled: list[Scaled]) -> list[str]:
    scaled, lines = all_scaled[-1], [one.line for one in all_scaled]
    remarks = [
        *map(_engine_words, served.engines),
        f"scaled down: {scaled.config_words()}",
        f"most histories draw blocks from {_least_block_tokens(served)} tokens up, "
        "and a small window, budget and pool",
    ]
    if any(max(line.tensor_ranks, line.stages) > MOST_RANKS for line in lines):
        remarks.append(f"at most {MOST_RANKS} ranks of each kind run")
    if flags := dict.fromkeys(flag for line in lines for flag in line.without_effect):
        remarks.append(f"accepted, with no effect on the cache: {', '.join(flags)}")
    return remarks


def missing_from_layout(served: Served, scaled: Scaled) -> list[str]:
    """What the real deployment's layout may have, and this one lacks."""
    unchecked = {why: name for name, why in reversed(served.binding.unchecked.items())}
    missing = [f'layers like "{name}", which have {why}' for why, name in unchecked.items()]
    if scaled.concessions.is_unquantized:
        missing.append(
            "its quantization, without which alone it starts, and any KV dtype that this sets"
        )
    flags = [flag_of(name) for name in scaled.line.settings if name.startswith(OF_OTHER_RANKS)]
    if flags and scaled.sizes == FULL_SIZE:
        missing.append(f"other ranks ({', '.join(flags)})")
    return scaled.line.not_modelled + missing


def _not_checked(served: Served, all_scaled: list[Scaled], streams: bool) -> list[str]:
    scaled = all_scaled[-1]
    missing = missing_from_layout(served, scaled)
    missing += dict.fromkeys(what for one in all_scaled for what in one.line.not_run)
    if served.proxy is not None:
        missing.append("sleep and streaming input, in a pair of engines")
        missing.append("adapters, priorities and images, unless both engines take them")
    for builder, why in scaled.concessions.builders.items():
        missing.append(f"{builder}, as {why}; the runner's tables are checked in its place")
    if any(probe.has_specialized_decode for probe in served.last.probes):
        missing.append("the model's specialized decode, where vLLM chooses it; the stock one runs")
    if not streams and served.proxy is None:
        missing.append(
            "streaming input, which its server does not take, and its states cannot bear"
        )
    return [
        *missing,
        "the kernels of attention and of states, but for their tables, slots and lengths",
    ]


def declaration_of(served: Served, all_scaled: list[Scaled], own_max_model_len: int) -> Declaration:
    engine, layers, scaled = served.last, served.layers(), all_scaled[-1]
    config, runner = engine.config, engine.probes[0].runner
    scheduling, lines = config.scheduler_config, [one.line for one in all_scaled]
    all_drafts = [own for one in served.engines if (own := one.config.speculative_config)]
    transfers = [one.config.kv_transfer_config for one in served.engines]
    has_states = any(layer.is_state for layer in layers)
    has_windows = any(layer.window_tokens or layer.chunk_tokens for layer in layers)
    is_alone = served.proxy is None
    streams = is_alone and (not has_states or "realtime" in runner.get_supported_tasks())
    return Declaration(
        version=vllm.__version__,
        least_block_tokens=_least_block_tokens(served),
        own_window_tokens=model_config.window_of(scaled.line.models["model"].config) * has_windows,
        own_max_model_len=own_max_model_len,
        groups=sum(-(-engine.block_tokens() // size) for size in engine.block_sizes()),
        has_chunks=any(layer.chunk_tokens for layer in layers),
        has_states=has_states,
        has_entries=any(layer.entry_tokens > 1 for layer in layers),
        draft_tokens=max((drafts.num_speculative_tokens for drafts in all_drafts), default=0),
        has_drafter=any(len(probe.passes.layers) > 1 for probe in engine.probes),
        caches_prefixes=bool(config.cache_config.enable_prefix_caching),
        chunks_prefill=all(
            one.config.scheduler_config.enable_chunked_prefill for one in served.engines
        ),
        limits_chunks=bool(scheduling.long_prefill_token_threshold),
        has_priorities=all(
            one.config.scheduler_config.policy == "priority" for one in served.engines
        ),
        adapters=min(
            one.config.lora_config.max_loras if one.config.lora_config else 0
            for one in served.engines
        ),
        takes_images=all(one.probes[0].runner.supports_mm_inputs for one in served.engines),
        streams=streams,
        sleeps=is_alone and bool(config.model_config.enable_sleep_mode),
        has_graphs=any(_graph_mode(one) != CUDAGraphMode.NONE for one in served.engines),
        has_replicas=any(line.has_replicas for line in lines),
        has_tensor_ranks=any(line.tensor_ranks > 1 for line in lines),
        cards=sum(
            min(line.tensor_ranks, MOST_RANKS) * min(line.stages, MOST_RANKS) for line in lines
        ),
        transfers=any(transfers),
        has_host_pool=any(map(connectors.has_host_pool, transfers)),
        is_a_pair=not is_alone,
        has_transfers_that_fail=any(map(connectors.has_transfers_that_fail, transfers)),
        remarks=_remarks(served, all_scaled),
        not_checked=_not_checked(served, all_scaled, streams),
    )
