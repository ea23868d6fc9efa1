"""Reads a `vllm serve` line with vLLM's own parser, and sorts its flags."""

import argparse
import contextlib
import dataclasses
import functools
import io
import json
import re
from collections.abc import Sequence
from typing import Any

from vllm.engine.arg_utils import AsyncEngineArgs
from vllm.entrypoints.cli.serve import ServeSubcommand
from vllm.utils.argparse_utils import FlexibleArgumentParser

from kvproof._engine.model_config import find_model, merged

Settings = dict[str, Any]

# The flags that start so are left out, and what they turn on is listed as not checked.
NOT_MODELLED = {
    ("kv_transfer_config", "kv_offloading_", "ec_transfer_config"): "transfers and offload",
    (
        *("pipeline_parallel", "data_parallel", "decode_context_parallel", "dcp_", "cp_kv_cache"),
        *("prefill_context_parallel", "nnodes", "node_rank", "master_", "enable_dbo", "ubatch"),
        *("enable_expert_parallel", "enable_eplb", "eplb_", "all2all", "enable_elastic_ep"),
        *("enable_batch_sharded",),
    ): "other ranks",
    ("worker_cls", "worker_extension_cls"): "your own worker",
    ("kv_events_config",): "cache events",
}
# These are about weights, text, logs or compiling, of which there are none.
WITHOUT_EFFECT = (
    *("tokenizer", "load_", "download_dir", "model_loader_", "safetensors_", "ignore_patterns"),
    *("reasoning_", "structured_outputs_config", "generation_config", "override_generation_config"),
    *("served_model_name", "hf_token", "otlp_", "collect_detailed_traces", "profiler_config"),
    *("distributed_executor_backend", "cpu_offload_", "offload_", "compilation_config"),
    *("optimization_level", "cudagraph_", "max_cudagraph_", "enable_log_", "mm_processor_"),
)
GROWING_POOL = "enable_extensible_kv_cache"
DRAFT_FLAGS = {
    "spec_method": "method",
    "spec_model": "model",
    "spec_tokens": "num_speculative_tokens",
}
NAMES_CODE = re.compile(
    r"\w*(_cls|_class_overrides|_processors|_manager_config|logging_config)|io_processor_plugin"
)
ABOUT_THE_CONFIG = ("model", "hf_config_path", "hf_overrides", "revision", "code_revision")


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def flags_of(settings: Settings) -> list[str]:
    words = []
    for name, value in settings.items():
        if isinstance(value, bool):
            words.append(flag_of(name if value else f"no_{name}"))
        elif isinstance(value, list):
            words += [flag_of(name), *map(str, value)]
        else:
            words += [flag_of(name), value if isinstance(value, str) else json.dumps(plain(value))]
    return words


def plain(value: Any) -> Any:
    """Of a config that the parser has built, the fields that are not its defaults."""
    if not dataclasses.is_dataclass(value):
        return getattr(value, "name", value)
    kind: Any = type(value)
    usual = kind()
    names = [field.name for field in dataclasses.fields(value) if field.init]
    return {
        name: plain(getattr(value, name))
        for name in names
        if getattr(value, name) != getattr(usual, name)
    }


def _parsed(words: Sequence[str]) -> tuple[argparse.Namespace, argparse.Namespace]:
    """And the defaults."""
    parser = FlexibleArgumentParser(prog="vllm")
    ServeSubcommand().subparser_init(parser.add_subparsers())
    complaint = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaint), contextlib.redirect_stdout(complaint):
            return parser.parse_args(["serve", *words]), parser.parse_args(["serve"])
    except SystemExit:
        _, _, why = complaint.getvalue().rpartition("error: ")
        raise ValueError(f"vllm serve: {why.strip().splitlines()[0]}") from None


def _refuse_code(values: Settings) -> None:
    for name in values:
        if NAMES_CODE.fullmatch(name):
            raise ValueError(
                f"the saved command has {flag_of(name)}, which names code to run; if you trust it, "
                'type the command after "--"'
            )


class ServeLine:
    def __init__(self, words: Sequence[str], is_typed: bool) -> None:
        """`words` follow "serve". Code from a model's folder runs only if the line `is_typed`."""
        given, usual = _parsed(words)
        values = {
            name: value
            for name, value in vars(given).items()
            if value != getattr(usual, name, None)
        }
        values.pop("config", None)
        source = values.pop("model_tag", None) or given.model
        if not is_typed:
            values.pop("trust_remote_code", None)
            _refuse_code(values)
        trusts_code = bool(values.get("trust_remote_code"))
        find = functools.partial(find_model, trusts_code=trusts_code, token=given.hf_token)
        model = find(given.hf_config_path or source, given.revision)
        self.models = {
            "model": model._replace(config=merged(model.config, given.hf_overrides or {}))
        }
        drafts = values.get("speculative_config") or {}
        drafts |= {key: values.pop(name) for name, key in DRAFT_FLAGS.items() if name in values}
        if drafts:
            values["speculative_config"] = drafts
        if drafts.get("model") not in (None, "ngram", "[ngram]", "suffix"):
            self.models["drafter"] = find(drafts["model"], drafts.pop("revision", None))

        engines = {field.name for field in dataclasses.fields(AsyncEngineArgs)}
        self.settings: Settings = {}
        self.without_effect: list[str] = []
        left_out: dict[str, list[str]] = {}
        for name, value in values.items():
            feature = next(
                (why for starts, why in NOT_MODELLED.items() if name.startswith(starts)), ""
            )
            if feature:
                left_out.setdefault(feature, []).append(flag_of(name))
            elif name not in engines or name.startswith(WITHOUT_EFFECT):
                self.without_effect.append(flag_of(name))
            elif name not in ABOUT_THE_CONFIG:
                self.settings[name] = value
        # These would change the layout, and the next would not.
        self.left_out = [f"{why} ({', '.join(flags)})" for why, flags in left_out.items()]
        not_run = {
            "all but the first tensor-parallel rank": given.tensor_parallel_size > 1,
            "prompts that are embeddings": given.enable_prompt_embeds,
            "the extensible KV cache: the pool is one allocation": getattr(
                given, GROWING_POOL, False
            )
            is not False,
            "CUDA graphs: every step runs eagerly": not given.enforce_eager,
        }
        self.not_run = [what for what, applies in not_run.items() if applies]
