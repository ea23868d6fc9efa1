"""The cases of layouts.py. Run as a program, it stores vLLM's answer to each that lacks one."""

import copy
import hashlib
import json
import os
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from kvproof._engine.model_config import text_part

DTYPES = (
    *("float16", "bfloat16", "fp8", "fp8_e4m3", "fp8_e5m2", "fp8_inc", "fp8_ds_mla"),
    *("nvfp4_ds_mla", "turboquant_k8v4", "turboquant_4bit_nc", "turboquant_k3v4_nc"),
    *("turboquant_3bit_nc", "octave_k3v4", "octave_k3v3", "octave_k3v3_compact"),
    *("ultraquant_4bit", "int4_per_token_head", "int8_per_token_head", "fp8_per_token_head"),
    *("nvfp4", "nvfp4_4over6", "mxfp4_mla"),
)
OMISSIONS = ".omitted-keys"
MTP = {"method": "mtp", "num_speculative_tokens": 2}
NGRAM = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 3}


class Case(NamedTuple):
    source: str  # "published", "default" or "changed".
    name: str
    config: dict | None
    settings: dict = {}  # noqa: RUF012
    gpu: str = "h100"
    drafter: dict | None = None

    def settings_in(self, scratch):
        """It saves the models there."""
        for role, config in (("model", self.config), ("drafter", self.drafter)):
            (scratch / role).mkdir(exist_ok=True)
            (scratch / role / "config.json").write_text(json.dumps(config))
        settings = copy.deepcopy(self.settings) | {"model": str(scratch / "model")}
        if self.drafter:
            settings["speculative_config"]["model"] = str(scratch / "drafter")
        return settings

    def words(self):
        return " ".join([self.source, self.name, *flags_of(self.settings)])

    def file_in(self, folder, suffix=".json"):
        asked = [self.config, self.settings, self.gpu, *filter(None, [self.drafter])]
        digest = hashlib.sha256(json.dumps(asked, sort_keys=True).encode()).hexdigest()
        return folder / f"{self.name}-{digest[:12]}{suffix}"

    def answer_in(self, folder):
        if self.config is None:
            return {"error": "no class has a default config for it"}
        file = self.file_in(folder)
        return json.loads(file.read_text()) if file.exists() else {"error": "it was not asked"}

    def is_built(self, folder):
        return "error" not in self.answer_in(folder)


def flags_of(settings):
    return [
        word
        for name, value in settings.items()
        for word in ("--" + name, value if isinstance(value, str) else json.dumps(value))
    ]


def changed(config, **changes):
    config = copy.deepcopy(config)
    text_part(config).update(changes)
    return config


def published():
    data = Path(os.environ["KVPROOF_DATA"])
    files = sorted([*data.glob("models/*.json"), *data.glob("more-models/*.json")])
    return {file.stem: json.loads(file.read_text()) for file in files}


def has_drafter(config):
    text = config.get("text_config", config)
    return any(text.get(key) for key in ("num_nextn_predict_layers", "mtp_num_hidden_layers"))


def gpu_for(dtype):
    if dtype.startswith(("octave", "ultraquant", "mxfp4")):
        return "mi300x"
    return "b200" if dtype.startswith("nvfp4") else "h100"


def cases_of_published(models):
    for name, config in models.items():
        yield Case("published", name, config)
    for name, config in models.items():
        drafts = MTP if has_drafter(config) else NGRAM
        yield Case("published", name, config, {"tensor_parallel_size": 8, "kv_cache_dtype": "fp8"})
        yield Case(
            "published", name, config, {"tensor_parallel_size": 2, "speculative_config": drafts}
        )


def cases_of_dtypes(models):
    for dtype in DTYPES:
        name = "deepseek-v3.2" if dtype.endswith("mla") else "qwen3-0.6b"
        config = models[name] | ({"torch_dtype": dtype} if dtype == "float16" else {})
        yield Case("published", name, config, {"kv_cache_dtype": dtype}, gpu_for(dtype))
    for dtype in ("mxfp4_mla", "nvfp4"):
        config = changed(models["kimi-k2.6-nvfp4"]["text_config"], num_hidden_layers=4)
        yield Case("changed", "dense-latent", config, {"kv_cache_dtype": dtype}, gpu_for(dtype))


def cases_of_features(models):
    llama, qwen, gemma = models["llama-3.1-8b"], models["qwen3.5-27b"], models["gemma-4-26b-a4b"]
    small = changed(models["qwen3-0.6b"], num_hidden_layers=8)
    yarn = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 40960}
    scheme = {"num_bits": 8, "type": "float", "strategy": "tensor", "symmetric": True}
    quantized = {"quant_method": "compressed-tensors", "config_groups": {}, "format": "dense"}
    configs = {
        "shared-layers": changed(gemma, num_kv_shared_layers=12),
        "late-windows": changed(
            small, use_sliding_window=True, sliding_window=512, max_window_layers=5
        ),
        "yarn": changed(small, rope_scaling=yarn),
        "linear-rope": changed(llama, rope_scaling={"rope_type": "linear", "factor": 2.0}),
        "model-max-length": changed(llama, model_max_length=200_000),
        "llama-with-window": changed(llama, sliding_window=4096),
        "cache-scheme": changed(small, quantization_config=quantized | {"kv_cache_scheme": scheme}),
        "half-state": changed(qwen, mamba_ssm_dtype="bfloat16"),
    }
    for name, config in configs.items():
        yield Case("changed", name, config)
    for name in ("qwen3.5-27b", "deepseek-v4-flash", "llama-3.1-8b", "kimi-k3"):
        size = 256 if name == "deepseek-v4-flash" else 16
        yield Case("published", name, models[name], {"block_size": size, "tensor_parallel_size": 4})
    for name in ("qwen3.5-27b", "gpt-oss-20b"):
        for dtype in ("int8_per_token_head", "turboquant_4bit_nc"):
            yield Case("published", name, models[name], {"kv_cache_dtype": dtype})
    yield Case("published", "mimo-v2-flash", models["mimo-v2-flash"], {"speculative_config": MTP})
    head = changed(llama, num_hidden_layers=1, draft_vocab_size=32000)
    for method, name, drafter in (
        ("eagle", "llama-3.1-8b", head),
        ("eagle3", "llama-3.1-8b", changed(head, num_key_value_heads=32)),
        ("eagle3", "gpt-oss-20b", changed(head, hidden_size=2880, head_dim=64, vocab_size=201088,
                                          num_attention_heads=64)),
        ("draft_model", "qwen3-0.6b", changed(small, num_key_value_heads=4)),
    ):  # fmt: skip
        drafts = {"speculative_config": {"method": method, "num_speculative_tokens": 3}}
        yield Case("published", name, models[name], drafts, drafter=drafter)
    modelopt = {"quant_method": "modelopt", "quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}
    drafts = {"speculative_config": {"method": "eagle3", "num_speculative_tokens": 3}}
    for own in (modelopt, quantized | {"kv_cache_scheme": scheme}):
        target = changed(llama, quantization_config=own)
        yield Case("changed", "inherited-dtype", target, drafts, drafter=head)


def cases_of_default(name, config, folder):
    """Defaults often agree by chance, as when each head has its own keys. So sizes change too."""
    plain = Case("default", name, config)
    yield plain
    if not plain.is_built(folder):
        return
    text, changes = text_part(config), {}
    if (text.get("num_key_value_heads") or 0) % 4 == 0 and text.get("num_key_value_heads"):
        changes["num_key_value_heads"] = text["num_key_value_heads"] // 2
    if text.get("head_dim") and not text.get("kv_lora_rank"):
        changes["head_dim"] = 64 if text["head_dim"] == 128 else 128
    ranks = {"tensor_parallel_size": 2}
    other = Case("changed", name, changed(config, **changes), ranks | {"kv_cache_dtype": "fp8"})
    yield other
    if not other.is_built(folder):
        yield Case("default", name, config, ranks)
    if has_drafter(config):
        yield Case("default", name, config, {"speculative_config": MTP})


def cases_as_published(defaults):
    """The default configs of these lack keys, or kinds of layer, that published ones have."""

    def every_fourth(other):
        return [other, other, other, "full_attention"] * 8

    factors = {"short_factor": [1.0] * 48, "long_factor": [2.0] * 48, "rope_type": "longrope"}
    changes = {
        "BambaForCausalLM": {"attn_layer_indices": [9, 18, 27]},
        "GraniteMoeHybridForCausalLM": {"layer_types": every_fourth("mamba")},
        "Lfm2ForCausalLM": {"layer_types": every_fourth("conv"), "full_attn_idxs": None}
        | {"conv_dim": 2560, "block_dim": 2560, "block_ff_dim": 12288},
        "Glm4MoeForCausalLM": {"head_dim": 128},
        "Glm4MoeLiteForCausalLM": {"first_k_dense_replace": 1},
        "Qwen2ForCausalLM": {"sliding_window": 32768, "num_key_value_heads": 4},
        "Gemma2ForCausalLM": {"layer_types": None, "sliding_window_size": 4096},
        "Gemma3ForCausalLM": {"layer_types": None, "sliding_window_pattern": 6},
        "Lfm2MoeForCausalLM": {"layer_types": every_fourth("conv")},
        "FalconH1ForCausalLM": {"mamba_d_ssm": 2048, "mamba_d_head": 16, "mamba_n_groups": 2},
        "FalconForCausalLM": {
            "new_decoder_architecture": True,
            "num_attention_heads": 64,
            "hidden_size": 4096,
            "num_kv_heads": 8,
            "num_key_value_heads": 8,
        },
        "MistralForCausalLM": {"sliding_window": None},
        "Phi3ForCausalLM": {"max_position_embeddings": 131072, "rope_parameters": factors},
    }
    drafts = {"tensor_parallel_size": 2, "speculative_config": NGRAM}
    for name, own in changes.items():
        for settings in ({}, drafts) if defaults.get(name) else ():
            yield Case("changed", name, changed(defaults[name], **own), settings)
    if gemma := defaults.get("Gemma2ForCausalLM"):
        uncapped = changed(gemma, layer_types=None, attn_logit_softcapping=None)
        yield Case("changed", "uncapped-gemma", uncapped)


def all_cases(folder):
    """Which cases follow may depend on the stored answers to those before."""
    models = published()
    yield from cases_of_published(models)
    yield from cases_of_dtypes(models)
    yield from cases_of_features(models)
    defaults = json.loads((folder / "defaults.json").read_text())
    yield from cases_as_published(defaults)
    for name, config in defaults.items():
        yield from cases_of_default(name, config, folder)


def collect(folder, gpu):
    import vllm_layouts

    with tempfile.TemporaryDirectory() as scratch:
        vllm_layouts.get_ready(gpu, Path(scratch))
        defaults = folder / "defaults.json"
        if not defaults.exists():
            defaults.write_text(json.dumps(vllm_layouts.default_configs()))
        for case in all_cases(folder):
            if case.gpu != gpu or case.config is None:
                continue
            if not case.file_in(folder).exists():
                answer = vllm_layouts.ask(case.settings_in(Path(scratch)))
                case.file_in(folder).write_text(json.dumps(answer))
                print(case.words(), repr(answer.get("error", ""))[:100], flush=True)
            short = case.file_in(folder, OMISSIONS)
            if not case.settings and case.is_built(folder) and not short.exists():
                short.write_text(json.dumps(vllm_layouts.omissions(case.config)))


if __name__ == "__main__":
    collect(Path(sys.argv[1]), sys.argv[2])
