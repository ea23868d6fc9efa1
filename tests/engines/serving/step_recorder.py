"""Records each step of an engine that `kvproof check` runs, as a user would dump it.

A `sitecustomize` calls `install`. Only histories that pass the check are kept.
"""

import functools
import importlib.machinery
import inspect
import io
import logging
import pickle
import sys
import zlib

import numpy as np

RECORDS = []  # Of the history that this process runs.
STEPS_TO_A_LOG = 7


def around(owner, name):
    """The decorated function takes the place of `owner.name`, and gets the original first."""

    def replace(function):
        original = getattr(owner, name)
        wrapper = functools.wraps(original)(lambda *a, **k: function(original, *a, **k))
        setattr(owner, name, wrapper)
        return wrapper

    return replace


def copy_of(tensor):
    return None if tensor is None else np.array(tensor.numpy())


def keep_passing_histories(module, file):
    @around(module.Starts, "_serve")
    def _(serve, starts, started, history, *on_error):
        RECORDS.clear()
        verdict = serve(starts, started, history, *on_error)
        # Only a warm-up and the planted mistake bring their own handler.
        if not on_error and not verdict.rule:
            with open(file, "ab", buffering=0) as out:
                out.write(pickle.dumps(zlib.compress(pickle.dumps(RECORDS), 1)))
        return verdict


def load(file):
    with open(file, "rb") as stream:
        while stream.peek(1):
            yield from pickle.loads(zlib.decompress(pickle.load(stream)))


def vllm_groups(passes, given, built):
    """One layer of each kind in each of the engine's groups."""
    found = {}
    for number, groups in enumerate(given["attn_groups"]):
        for group in groups:
            for name in group.layer_names:
                if not passes.ids.get(name):
                    continue
                layer, tensor = passes.stamps.caches[passes.ids[name][0]]
                key = f"{number} {layer.kind}"
                if key in found:
                    continue
                own = layer.entry_tokens > 1 or layer.ring_tokens
                found[key] = {
                    "number": number,
                    "table": given["block_tables"][number],
                    "slots": built[name].slot_mapping if own else given["slot_mappings"][number],
                    "indexer": built[name] if layer.kind == "indexer" else None,
                    "shape": tuple(tensor.shape),
                    "block_size": group.kv_cache_spec.block_size,
                    "is_state": layer.is_state,
                    "sizes": {
                        size: getattr(layer, size)
                        for size in ("window_tokens", "chunk_tokens", "entry_tokens", "ring_tokens")
                    },
                }
    return found


def indexer_table(metadata, starts):
    """Its builder makes a table of pages from the runner's, in parts for decodes and prefills."""
    from kvproof._vllm.tables import reads_of

    rows = {
        np.searchsorted(starts, first, side="right") - 1: row
        for part in reads_of(metadata, starts.astype(np.int64))
        for first, row in zip(part.first_tokens, part.table, strict=True)
        if first < starts[-1]
    }
    table = np.zeros((len(starts) - 1, max(map(len, rows.values()))), np.int32)
    for request, row in rows.items():
        table[request, : len(row)] = row
    return table


def vllm_facts(config):
    drafts, parallel = config.speculative_config, config.parallel_config
    return {
        "max_model_len": config.model_config.max_model_len,
        "caches_prefixes": config.cache_config.enable_prefix_caching,
        "draft_tokens": drafts.num_speculative_tokens if drafts else 0,
        "ranks": parallel.decode_context_parallel_size,
        "interleave_tokens": parallel.cp_kv_cache_interleave_size,
    }


def record_vllm_steps(module):
    from vllm.distributed import get_dcp_group
    from vllm.v1.worker.gpu import attn_utils

    everyone, original = [], attn_utils.build_attn_metadata
    signature = inspect.signature(original)

    @around(module.Passes, "__init__")
    def _(begin, passes, *arguments):
        begin(passes, *arguments)
        everyone.append(passes)
        for user in [one for name, one in sys.modules.items() if name.startswith("vllm.v1.worker")]:
            if vars(user).get("build_attn_metadata") is original:
                user.build_attn_metadata = build

    def build(*arguments, **options):
        built = original(*arguments, **options)
        given = signature.bind(*arguments, **options).arguments
        groups = given["attn_groups"]
        owners = (one for one in everyone if getattr(one.runner, "attn_groups", None) is groups)
        passes = next(owners, None)
        if passes is None or passes.stamps.judge is None or passes.is_dummy:
            return built
        groups, rank = vllm_groups(passes, given, built), get_dcp_group().rank_in_group
        rows = given["num_reqs"]

        def record():
            step = {"form": "vllm", "rank": rank, **vllm_facts(passes.config)}
            step["seq_lens"] = copy_of(given["seq_lens"])[:rows]
            step["query_start_loc"] = copy_of(given["query_start_loc_gpu"])[: rows + 1]
            step["groups"] = {
                name: one | {"table": copy_of(one["table"]), "slots": copy_of(one["slots"])}
                for name, one in groups.items()
            }
            for one in step["groups"].values():
                if (indexer := one.pop("indexer")) is not None:
                    one["table"] = indexer_table(indexer, step["query_start_loc"])
            RECORDS.append(step)

        module.work.launch(module.OF_THE_MODEL, record, [], [])
        return built


def crash_log(config, output):
    """By vLLM's own code, in its own format."""
    from vllm import logger
    from vllm.logging_utils import NewLineFormatter, dump_input

    handler = logging.StreamHandler(io.StringIO())
    handler.setFormatter(NewLineFormatter(logger._FORMAT, logger._DATE_FORMAT))
    dump_input.logger = logging.Logger("dump_input")
    dump_input.logger.isEnabledFor = lambda level: True
    dump_input.logger.addHandler(handler)
    dump_input._dump_engine_exception(config, output, None)
    return handler.stream.getvalue()


def record_vllm_logs(module):
    @around(module.EngineCore, "log_error_detail")
    def _(detail, core, output):
        is_due = output.scheduled_new_reqs or len(RECORDS) % STEPS_TO_A_LOG == 0
        if is_due and output.total_num_scheduled_tokens and core.scheduler.requests:
            managers = core.scheduler.kv_cache_manager.coordinator.single_type_managers
            log = {"form": "log", "text": crash_log(core.vllm_config, output)}
            log["block_size"] = core.vllm_config.cache_config.block_size
            log["groups"] = [(type(one).__name__, one.block_size) for one in managers]
            RECORDS.append(log | vllm_facts(core.vllm_config))
        return detail(core, output)


def add_sglang_group(name, facts, **tensors):
    from kvproof._engine.attention.layer import launch

    def record(_):
        if name not in RECORDS[-1]["groups"]:
            RECORDS[-1]["groups"][name] = facts | {k: copy_of(v) for k, v in tensors.items()}

    launch(record)


def record_sglang_steps(module):
    @around(module.Passes, "begin")
    def _(begin, passes, inputs, positions, batch, is_drafters):
        begin(passes, inputs, positions, batch, is_drafters)
        is_ragged = batch.forward_mode.name in ("EXTEND", "MIXED")
        lengths, slots = batch.seq_lens, batch.out_cache_loc

        def record(_):
            step = {"form": "sglang", "groups": {}, "starts": passes._starts(is_ragged, 1)}
            step |= {"seq_lens": copy_of(lengths), "positions": copy_of(positions)}
            RECORDS.append(step | {"slots": copy_of(slots), "is_ragged": is_ragged})

        module.launch(record)


def record_flash_attention(module):
    @around(module, "flash_attn_with_kvcache")
    def _(attend, q, k_cache, v_cache, **options):
        before = module._band(True, options.get("window_size"))[0]
        add_sglang_group(
            "window" if before >= 0 else "full",
            {"shape": tuple(k_cache.shape), "window_tokens": before + 1},
            table=options["page_table"],
            lengths=options["cache_seqlens"],
            starts=options.get("cu_seqlens_q"),
        )
        return attend(q, k_cache, v_cache, **options)


def record_flashinfer(module):
    @around(module._Wrapper, "_attend")
    def _(attend, wrapper, cache, band):
        add_sglang_group(
            "indptr",
            {"shape": tuple(cache[0].shape), "page_tokens": wrapper.page_tokens},
            indptr=wrapper._paged_kv_indptr_buf,
            indices=wrapper._paged_kv_indices_buf,
            last_page_len=wrapper._paged_kv_last_page_len_buf,
            starts=wrapper._qo_indptr_buf,
        )
        return attend(wrapper, cache, band)


def record_sglang_states(module):
    @around(module.States, "caches")
    def _(caches, layer, runner):
        found = caches(layer, runner)
        layer.recorded = runner, tuple(found[-1].tensor.shape)
        return found

    @around(module.DeltaNet, "run")
    def _(run, layer, *arguments):
        if hasattr(layer, "recorded"):
            runner, shape = layer.recorded
            told = runner.attn_backend.linear_attn_backend.forward_metadata
            add_sglang_group("state", {"shape": shape}, table=told.mamba_cache_indices)
        run(layer, *arguments)


def install(engine, file):
    hooks = {"kvproof._engine.starts": lambda module: keep_passing_histories(module, file)}
    if engine == "vllm":
        hooks["kvproof._vllm.passes"] = record_vllm_steps
        hooks["vllm.v1.engine.core"] = record_vllm_logs
    else:
        hooks["kvproof._sglang.passes"] = record_sglang_steps
        hooks["kvproof._sglang.layers"] = record_sglang_states
        hooks["kvproof._engine.attention.flash"] = record_flash_attention
        hooks["kvproof._engine.attention.flashinfer"] = record_flashinfer

    class AfterImport:
        @staticmethod
        def find_spec(name, path, target=None):
            if name not in hooks:
                return None
            spec = importlib.machinery.PathFinder.find_spec(name, path)

            @around(spec.loader, "exec_module")
            def _(execute, module):
                execute(module)
                hooks[name](module)

            return spec

    sys.meta_path.insert(0, AfterImport)
