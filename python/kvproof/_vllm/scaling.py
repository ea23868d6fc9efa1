"""The user's deployment at other sizes, said through vLLM's own flags and the model's config."""

import shlex
from pathlib import Path

from kvproof._engine import model_config
from kvproof._engine.adapter import FULL_SIZE, Concessions, Sizes
from kvproof._engine.model_config import Model
from kvproof._vllm.serve_line import ServeLine, Settings, flags_of

# Each of these may not be greater than the setting that it names.
CEILINGS = {
    "long_prefill_token_threshold": "max_model_len",
    "max_num_active_seqs": "max_num_seqs",
    "max_num_partial_prefills": "max_num_seqs",
    "max_long_partial_prefills": "max_num_seqs",
    "max_num_scheduled_tokens": "max_num_batched_tokens",
}
INTERVALS = ("prefix_cache_retention_interval", "mamba_block_size")


class Scaled:
    def __init__(self, line: ServeLine, sizes: Sizes, concessions: Concessions) -> None:
        self.line, self.sizes, self.concessions = line, sizes, concessions
        self.models = {role: self._model(model) for role, model in line.models.items()}
        self.changes = {} if sizes == FULL_SIZE else self._changes()

    def _model(self, model: Model) -> Model:
        if self.sizes != FULL_SIZE:
            cuts_heads = self.sizes.block_tokens != 0 and not self.concessions.keeps_heads
            small = model_config.scaled(
                model.config, window_tokens=self.sizes.window_tokens, cuts_heads=cuts_heads
            )
            model = model._replace(config=small)
        return model_config.unquantized(model) if self.concessions.is_unquantized else model

    def _changes(self) -> Settings:
        sizes, given = self.sizes, self.line.settings
        wanted = {
            "block_size": max(sizes.block_tokens, 0),
            "max_model_len": sizes.max_model_len,
            "max_num_seqs": sizes.max_requests,
            "max_num_batched_tokens": sizes.step_tokens,
            "tensor_parallel_size": int(
                sizes.block_tokens != 0 and "tensor_parallel_size" in given
            ),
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
        if self.sizes != FULL_SIZE:
            settings.pop("kv_cache_memory_bytes", None)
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

    def words(self, more: Settings) -> str:
        flags = shlex.join(flags_of(self.changes | more))
        return f"with the further flags {flags}\nand, in the model's config, {self.config_words()}"
