"""vLLM as a deployment that can be started at any sizes. See `Adapter` in _engine/adapter.py."""

import importlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kvproof._engine import model_config
from kvproof._engine.absent import may_have_caused
from kvproof._engine.adapter import FULL_SIZE, Concessions, Declaration, Sizes
from kvproof._engine.layout import Layout
from kvproof._outcomes import Undecided
from kvproof._subjects.running import one_line
from kvproof._vllm import builders, declaring, guarantees, starting
from kvproof._vllm.clients import Clients
from kvproof._vllm.layout import layout_of
from kvproof._vllm.probe import UnreadableLayer
from kvproof._vllm.reproducer import reproducer
from kvproof._vllm.scaling import Scaled
from kvproof._vllm.serve_line import ServeLine, Settings

# The runner has so many, and each history's scheduler gets as few as it asks for.
RUNNERS_BLOCKS = 2048
FIRST_CONTEXT_TOKENS = 2048
KNOWN_DRAFTERS = ("ngram", "ngram_gpu", "suffix", "eagle", "eagle3", "mtp")
SLOW_IMPORTS = ("vllm.v1.worker.gpu.model_runner", "vllm.v1.core.sched.async_scheduler")


class Vllm:
    scaled: Scaled  # These two are of the start in this process.
    clients: Clients

    def __init__(self, words: Sequence[str], is_typed: bool, folder: Path) -> None:
        self.line = ServeLine(words, is_typed)
        self.folder = folder
        for module in SLOW_IMPORTS:
            importlib.import_module(module)
        text = model_config.text_part(self.line.models["model"].config)
        given = self.line.settings.get("max_model_len") or -1
        longest = given if given > 0 else text.get("max_position_embeddings", FIRST_CONTEXT_TOKENS)
        self.own_max_model_len = min(longest, 2**31 - 1)

    def first_sizes(self) -> Sizes:
        return Sizes(
            block_tokens=-1,
            max_model_len=min(self.own_max_model_len, FIRST_CONTEXT_TOKENS),
            max_requests=4,
            step_tokens=FIRST_CONTEXT_TOKENS,
        )

    def start(self, sizes: Sizes, concessions: Concessions) -> Clients:
        builders.pass_over(concessions.builders)
        self.scaled = Scaled(self.line, sizes, concessions)
        pool = {} if sizes == FULL_SIZE else {"num_gpu_blocks_override": RUNNERS_BLOCKS}
        config = starting.config_of(self.scaled.settings_with_models_in(self.folder) | pool)
        drafts = config.speculative_config
        if drafts is not None and drafts.method not in KNOWN_DRAFTERS:
            known = ", ".join(KNOWN_DRAFTERS)
            raise Undecided(f"drafts by {drafts.method} cannot be checked; those by {known} can")
        if config.model_config.runner_type != "generate" or config.model_config.is_encoder_decoder:
            raise Undecided("only a decoder that generates text can be checked")
        self.clients = Clients(*starting.started(config))
        probe = self.clients.probe
        probe.find_caches(concessions.layers, builders.layers_passed_over(probe.runner))
        return self.clients

    def concede(self, error: BaseException, concessions: Concessions) -> Concessions | None:
        """Any other error of a builder's is the engine's own, and is for a history to show."""
        builder = builders.builder_that_raised(error) if may_have_caused(error) else None
        why = f"without its kernels it raises {type(error).__name__}: {one_line(error)[:80]}"
        if isinstance(error, UnreadableLayer):
            probe = self.clients.probe
            if hasattr(probe.modules[error.layer], "get_state_shape"):
                return concessions._replace(layers=concessions.layers | {error.layer: error.form})
            builder, why = builders.builder_of(probe.runner, error.layer), f"it builds {error.form}"
        if builder is None or builder in concessions.builders:
            return None
        return concessions._replace(builders=concessions.builders | {builder: why})

    def declaration(self) -> Declaration:
        return declaring.declaration_of(self.clients, self.scaled, self.own_max_model_len)

    def sizes_words(self, more: Settings) -> str:
        return self.scaled.words(more)

    def layout(self) -> tuple[Layout, list[str]]:
        return layout_of(self.clients), declaring.missing_from_layout(self.clients, self.scaled)

    def with_facts(self, launch: Any) -> Any:
        return guarantees.with_facts(launch)

    def script(self, history: list[Any], more: Settings) -> str:
        return reproducer(history, self.scaled.models, self.scaled.settings() | more)
