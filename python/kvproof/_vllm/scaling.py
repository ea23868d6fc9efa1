"""The user's deployment at other sizes, said through vLLM's own flags and the model's config."""

import shlex
from pathlib import Path

from kvproof._engine import model_config
from kvproof._engine.adapter import FULL_SIZE, Concessions, Sizes
from kvproof._engine.model_config import Model, Ranks
from kvproof._engine.secrets import without_secrets
from kvproof._vllm import connectors
from kvproof._vllm.serve_line import OF_OTHER_RANKS, ServeLine, Settings, flags_of

# Each of these may not be greater than the setting that it names.
CEILINGS = {
    "long_prefill_token_threshold": "max_model_len",
    "max_num_active_seqs": "max_num_seqs",
    "max_num_partial_prefills": "max_num_seqs",
    "max_long_partial_prefills": "max_num_seqs",
    "max_num_scheduled_tokens": "max_num_batched_tokens",
    "cp_kv_cache_interleave_size": "block_size",
}
INTERVALS = ("prefix_cache_retention_interval", "mamba_block_size")
MOST_RANKS = 2  # Of each kind.


def tensor_ranks_of(lines: list[ServeLine], sizes: Sizes) -> list[int]:
    """For each line. Where those of a pair differ, they still do."""
    deployed = [line.tensor_ranks for line in lines]
    if sizes == FULL_SIZE or not (sizes.block_tokens or lines[0].needs_all_ranks):
        return deployed
    if len(set(deployed)) > 1:
        return [
            MOST_RANKS if ranks == max(deployed) or line.shares_contexts else 1
            for ranks, line in zip(deployed, lines, strict=True)
        ]
    return [
        min(
            line.tensor_ranks,
            MOST_RANKS if line.shares_contexts else sizes.tensor_ranks or MOST_RANKS,
        )
        for line in lines
    ]


class Scaled:
    def __init__(
        self, lines: list[ServeLine], engine: int, sizes: Sizes, concessions: Concessions
    ) -> None:
        """`lines` are those of all engines, which must keep one model."""
        self.line, self.engine, self.sizes, self.concessions = (
            lines[engine],
            engine,
            sizes,
            concessions,
        )
        all_ranks = tensor_ranks_of(lines, sizes)
        self.tensor_ranks = all_ranks[engine]
        stages = min(max(line.stages for line in lines), MOST_RANKS)
        ranks = Ranks(max(all_ranks), stages, max(line.tensor_ranks for line in lines))
        self.runs_all_ranks = sizes != FULL_SIZE and bool(
            sizes.block_tokens or self.line.needs_all_ranks
        )
        blocks = [
            line.settings.get("block_size") or connectors.USUAL_BLOCK_TOKENS for line in lines
        ]
        self.block_multiple = 1 + (blocks[engine] > min(blocks))
        self.models = {role: self._model(model, ranks) for role, model in self.line.models.items()}
        self.changes = {} if sizes == FULL_SIZE else self._changes()

    def _model(self, model: Model, ranks: Ranks) -> Model:
        if self.sizes != FULL_SIZE:
            # Ranks share out a context only where there are more of them than heads.
            cuts_heads = self.line.shares_contexts or (
                self.sizes.block_tokens != 0 and not self.concessions.keeps_heads
            )
            small = model_config.scaled(
                model.config,
                window_tokens=self.sizes.window_tokens,
                cuts_heads=cuts_heads,
                ranks=ranks,
            )
            model = model._replace(config=small)
        return model_config.unquantized(model) if self.concessions.is_unquantized else model

    def _changes(self) -> Settings:
        sizes, given = self.sizes, self.line.settings
        wanted = {
            "block_size": max(sizes.block_tokens, 0) * self.block_multiple,
            "max_model_len": sizes.max_model_len,
            "max_num_seqs": sizes.max_requests,
            "max_num_batched_tokens": sizes.step_tokens,
            "tensor_parallel_size": self.tensor_ranks * ("tensor_parallel_size" in given),
            **{
                name: min(given.get(name, 0), MOST_RANKS)
                for name in ("pipeline_parallel_size", "decode_context_parallel_size")
            },
        }
        changes: Settings = {name: value for name, value in wanted.items() if value}
        for name, ceiling in CEILINGS.items():
            if ceiling in changes and (given.get(name) or 0) > changes[ceiling]:
                changes[name] = changes[ceiling]
        for name in INTERVALS:
            if given.get(name) and sizes.block_tokens > 0:
                changes[name] = 2 * sizes.block_tokens
        if skipped := given.get("kv_cache_dtype_skip_layers"):
            # Layers that are cut pass their dtype on to some of those that stay, but not the first.
            others = max(model_config.layers_of(self.models["model"].config) - 1, 1)
            kept = (
                str((int(one) - 1) % others + 1) if one.isdigit() and int(one) else one
                for one in skipped
            )
            changes["kv_cache_dtype_skip_layers"] = list(dict.fromkeys(kept))
        return {name: value for name, value in changes.items() if value != given.get(name)}

    def settings(self) -> Settings:
        """All but the models."""
        settings = self.line.settings | self.changes
        if self.sizes == FULL_SIZE:
            of_one_rank = {
                name: one for name, one in settings.items() if not name.startswith(OF_OTHER_RANKS)
            }
            settings = of_one_rank | {"enforce_eager": True}
        else:
            settings.pop("kv_cache_memory_bytes", None)
        if given := settings.get("kv_transfer_config"):
            settings["kv_transfer_config"] = connectors.for_a_check(given, self.engine)
        if self.sizes.block_tokens < 0:
            settings.pop("block_size", None)
        if self.concessions.is_unquantized:
            settings.pop("quantization", None)
        return settings

    def settings_with_models_in(self, folder: Path) -> Settings:
        saved = {
            role: model_config.saved(model, folder / role) for role, model in self.models.items()
        }
        settings: Settings = self.settings() | {"model": saved["model"]}
        if "drafter" in saved:
            settings["speculative_config"] = settings["speculative_config"] | {
                "model": saved["drafter"]
            }
        return settings

    def config_words(self) -> str:
        return ", ".join(
            model_config.change_words(self.line.models["model"].config, self.models["model"].config)
        )

    def flag_words(self, more: Settings) -> str:
        return shlex.join(without_secrets(flags_of(self.changes | more)))
