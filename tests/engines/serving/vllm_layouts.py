"""Asks vLLM what each layer of a model caches. layouts.py compares that with the built-in reader.

vLLM is imported once. Each case runs in a fork, which builds the model without weights and stops
as soon as the layers are grouped.
"""

import contextlib
import copy
import dataclasses
import importlib
import json
import re
import signal
import sys

from kvproof._engine.cards import CARDS
from kvproof._engine.forks import Ended, in_a_fork, never_collect
from kvproof._engine.model_config import text_part
from kvproof._engine.offline import stay_offline

MOST_CPU_SECONDS = 40
# Nothing of the layout depends on these, and the runner's buffers do.
SMALL_RUNNER = {"enforce_eager": True, "max_num_seqs": 2, "max_num_batched_tokens": 2048}
MAY_BE_OMITTED = re.compile(
    r"head_dim|kv|key_value|query$|window|layers?_(block_)?types?$|pattern|interval|period|indices"
    r"|attention_chunk|rope_(layer|param)|ssm|mamba_(n_heads|d_head)|index|max_(pos|seq)|nextn|mtp_"
)
OF_ONE_MODEL = ("vllm.model_executor.models.", "vllm.models.", "transformers.models.")


class Grouped(BaseException):
    """It ends a start early."""


def get_ready(gpu, folder):
    from kvproof._vllm import platform

    stay_offline()
    never_collect()
    platform.install(CARDS[gpu], folder)
    from kvproof._vllm import adapter, starting

    for module in adapter.SLOW_IMPORTS:
        importlib.import_module(module)
    starting.get_ready()


def _class_of(kind):
    from transformers import CONFIG_MAPPING
    from vllm.transformers_utils.config import _CONFIG_REGISTRY

    return (_CONFIG_REGISTRY if kind in _CONFIG_REGISTRY else CONFIG_MAPPING)[kind]


def _written_out(config):
    made = _class_of(config["model_type"]).from_dict(copy.deepcopy(config))
    return json.loads(made.to_json_string(use_diff=False))


def _completed(config):
    with contextlib.suppress(Exception):
        return _written_out(config)


def _scaled(config, width, heads):
    config = copy.deepcopy(config)
    for key, factor in (("hidden_size", width), ("num_attention_heads", heads)):
        if type(text_part(config).get(key)) is int:
            text_part(config)[key] *= factor
    return config


def _omissions(config):
    # A default that is a constant may equal a derived one at one size, but not at both.
    sizes = [_scaled(config, 4, 2), _scaled(config, 3, 3)]
    found = []
    for whole in list(filter(None, map(_completed, sizes))) or sizes:
        for key in filter(MAY_BE_OMITTED.search, text_part(whole)):
            short = copy.deepcopy(whole)
            value = text_part(short).pop(key)
            completed = _completed(short)
            # A null may turn off what the class has by default, as with Mistral's window.
            if value is not None or (completed and text_part(completed).get(key) is not None):
                found.append([key, short, completed])
    return found


def omissions(config):
    """Lists a key, the config without it, and that as its class completes it, if it does."""
    return in_a_fork(lambda: _omissions(config))


def _default_configs():
    from transformers import CONFIG_MAPPING
    from transformers.models.auto import modeling_auto
    from vllm.model_executor.models import registry
    from vllm.transformers_utils.config import _CONFIG_REGISTRY

    def plain(name):
        return name.lower().replace("_", "").replace("-", "")

    types = {}
    for name, table in vars(modeling_auto).items():
        if name.startswith("MODEL_FOR") and name.endswith("_NAMES"):
            for kind, classes in table.items():
                for one in [classes] if isinstance(classes, str) else classes:
                    # Other families may borrow a class.
                    if one not in types or plain(kind) == plain(one.partition("For")[0]):
                        types[one] = kind
    by_name = {plain(kind): kind for kind in [*CONFIG_MAPPING.keys(), *_CONFIG_REGISTRY.keys()]}
    generating = registry._TEXT_GENERATION_MODELS | registry._MULTIMODAL_MODELS
    configs = {}
    for name in sorted(generating | registry._TRANSFORMERS_SUPPORTED_MODELS):
        kind = types.get(name) or by_name.get(plain(name.partition("For")[0]))
        configs[name] = None
        with contextlib.suppress(Exception):
            made = _class_of(kind)()
            configs[name] = json.loads(made.to_json_string(use_diff=False)) | {
                "architectures": [name],
                "dtype": "bfloat16",
            }
    return configs


def default_configs():
    """By the name of each architecture; None where no class has a default config for it."""
    return in_a_fork(_default_configs)


def _layer(layer, block_tokens):
    spec = layer.spec
    entry_tokens = float(spec.tokens_per_state)
    return {
        "manager": layer.manager_cls.__name__,
        "policy": json.loads(
            json.dumps(dataclasses.asdict(layer.manager_config.params), default=str)
        ),
        "spec": type(spec).__name__,
        "heads": spec.num_heads,
        "cell_bytes": spec.num_heads * spec.state_content_size_bytes,
        "entry_tokens": entry_tokens,
        "block_tokens": block_tokens,
        "asked_block_tokens": spec.block_size,
        "is_draft": layer.is_draft,
    }


def _start(settings):
    from vllm.v1.engine import core

    from kvproof._engine.device.standing_in import use_cards
    from kvproof._engine.processes.tasks import Process
    from kvproof._vllm import starting

    group, answer = core.get_global_kv_cache_groups, {}

    def note(config, by_rank):
        blocks = {
            name: one.block_size for one in group(config, by_rank) for name in one.layer_names
        }
        answer.update(
            max_model_len=config.model_config.max_model_len,
            block_tokens=config.cache_config.block_size,
            cache_dtype=config.cache_config.cache_dtype,
            layers={name: _layer(layer, blocks.get(name)) for name, layer in by_rank[0].items()},
        )
        raise Grouped

    def start():
        with contextlib.suppress(Grouped):
            starting.started(process, starting.config_of(SMALL_RUNNER | settings, False))

    core.get_global_kv_cache_groups = note
    use_cards()
    process = Process("", 0, card=0)
    process.call(start)
    return answer


def _answer(settings):
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    signal.alarm(10 * MOST_CPU_SECONDS)
    try:
        answer = _start(settings)
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"[:400]}
    return answer, [name for name in sys.modules if not name.startswith(OF_ONE_MODEL)]


def ask(settings):
    """The answer has "error" if vLLM does not build the model."""
    try:
        answer, modules = in_a_fork(lambda: _answer(settings))
    except Ended as ended:
        return {"error": f"its process ended with status {ended.args[0]}"}
    # Later forks then find them.
    for module in modules:
        if module not in sys.modules and module.startswith(("vllm.", "transformers.", "torch.")):
            with contextlib.suppress(Exception):
                importlib.import_module(module)
    return answer
