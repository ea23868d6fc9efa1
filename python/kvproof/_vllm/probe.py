"""Takes the place of a model's arithmetic. It hands the judge what the layers' kernels are told."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from vllm.forward_context import get_forward_context

from kvproof import _core
from kvproof._engine import device
from kvproof._engine.hidden_states import decoded, encoded, logits_of
from kvproof._outcomes import Undecided
from kvproof._triton.raw_pointers import expect_pointers_into
from kvproof._vllm.caches import Cache, Unreadable, caches_of, has_cache
from kvproof._vllm.state_slots import state_rows
from kvproof._vllm.tables import NONE, Numbers, numbers, reads_of


class UnreadableLayer(Undecided):
    def __init__(self, layer: str, form: str) -> None:
        super().__init__(f'layer "{layer}" is given {form}, which kvproof cannot read')
        self.layer, self.form = layer, form


class Probe:
    judge: _core.EngineJudge
    running: Callable[[], Numbers]

    def __init__(self, config: Any, runner: Any) -> None:
        self.config, self.runner = config, runner
        self.modules = config.compilation_config.static_forward_context
        self.weight_bytes = 0
        self.passes: list[list[str]] = []  # The model's layers, and then the drafter's.
        self.caches: list[Cache] = []
        self.ids: dict[str, list[int]] = {}
        self.unchecked: dict[str, str] = {}
        self.without_builder: set[str] = set()
        self.batch: Any = None
        self.hidden: Any = None
        if prepare := getattr(runner, "prepare_inputs", None):
            runner.prepare_inputs = functools.partial(self._note_batch, prepare)

    def _note_batch(self, prepare: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self.batch = prepare(*arguments, **options)
        return self.batch

    @contextlib.contextmanager
    def noting_layers(self) -> Iterator[Callable[[Any, Any], None]]:
        known = set(self.modules)
        yield self._take_over
        self.passes.append([name for name in self.modules if name not in known])

    def _take_over(self, model: Any, model_config: Any) -> None:
        self.weight_bytes += sum(weight.nbytes for weight in model.parameters())
        width, dtype = model_config.get_hidden_size(), model_config.dtype
        make = functools.partial(encoded, width, dtype)
        own = {
            "forward": functools.partial(self._draft if self.passes else self._forward, make),
            "compute_logits": lambda hidden, *_, **__: logits_of(
                hidden, self.config.model_config.get_vocab_size()
            ),
            "get_top_tokens": lambda hidden, *_, **__: torch.from_numpy(decoded(hidden)),
            "embed_input_ids": functools.partial(_embedded, make),
            "embed_multimodal": lambda parts, **_: [make(numbers(part)) for part in parts],
            "get_mrope_input_positions": lambda tokens, *_, **__: (
                torch.arange(len(tokens)).expand(3, -1),
                0,
            ),
            "combine_hidden_states": lambda hidden: hidden[:, :width],
            "get_mtp_target_hidden_states": functools.partial(
                self._widened, getattr(model, "get_mtp_target_hidden_states", None)
            ),
        }
        for name, function in own.items():
            if hasattr(model, name):
                setattr(model, name, function)

    def _widened(self, real: Any) -> Any:
        """Some drafters take several streams of the model's last hidden state."""
        if (buffer := real()) is None:
            return None
        if self.hidden is None:
            return torch.empty(buffer.shape, dtype=buffer.dtype)
        streams = buffer.shape[1:].numel() // self.hidden.shape[1]
        return self.hidden.repeat(1, streams).view(-1, *buffer.shape[1:])

    def find_caches(self, left_out: dict[str, str], without_builder: set[str]) -> None:
        """Once the pool is bound. `left_out` has layers that are not to be checked, and why."""
        drafts = self.config.speculative_config
        groups = [group for own in self.runner.attn_groups for group in own]
        with_cache = {name for group in groups for name in group.layer_names}
        with_cache |= {name for name, module in self.modules.items() if has_cache(module)}
        self.without_builder = without_builder
        for number, names in enumerate(self.passes):
            for name in (name for name in names if name in with_cache):
                try:
                    if not has_cache(self.modules[name]):
                        raise Unreadable("no cache bound to them")
                    if name in left_out:
                        raise Unreadable(left_out[name])
                    found = caches_of(
                        name, self.modules[name], drafts.num_speculative_tokens if drafts else 0
                    )
                    first = found[0].layer
                    if name in without_builder and (first.is_state or first.entry_tokens > 1):
                        raise Unreadable("slots that only their builder knows")
                except Unreadable as why:
                    self.unchecked[name] = str(why)
                    continue
                self.ids[name] = list(range(len(self.caches), len(self.caches) + len(found)))
                self.caches += found
                found[0].layer.is_drafters = number > 0
                if owner := getattr(self.modules[name], "kv_sharing_target_layer_name", None):
                    found[0].layer.reads_layer = self.ids[owner][0]
        expect_pointers_into([cache.tensor for cache in self.caches])

    def lose_memory(self) -> None:
        device.zero_storages([cache.tensor for cache in self.caches])

    def _rows(self) -> tuple[Numbers, Numbers]:
        """Of the runner's batch: the requests, and where their tokens start."""
        names = (self.batch or self.runner.input_batch).req_ids
        starts = self.batch.query_start_loc if self.batch else self.runner.query_start_loc.gpu
        return np.array(list(map(int, names)), np.int64), numbers(starts)[: len(names) + 1]

    def _forward(
        self, make: Any, input_ids: Any, positions: Any, inputs_embeds: Any = None, **_: Any
    ) -> Any:
        requests, starts = self._rows()
        symbols = numbers(input_ids) if inputs_embeds is None else decoded(inputs_embeds)
        self.judge.note_running(self.running())
        # With M-RoPE, the places kept for drafts that never came have stale positions.
        is_plain = positions.dim() == 1
        self.judge.begin(
            requests, starts, symbols, numbers(positions if is_plain else positions[0]), is_plain
        )
        self.hidden = make(*self._run_layers(self.passes[0], starts))
        if getattr(self.runner, "use_aux_hidden_state_outputs", False):
            return self.hidden, [self.hidden] * 3
        return self.hidden

    def _draft(
        self, make: Any, input_ids: Any, hidden_states: Any, inputs_embeds: Any = None, **_: Any
    ) -> Any:
        told = get_forward_context().attn_metadata
        starts = next(
            numbers(own)
            for name in self.passes[1]
            if (own := getattr(told.get(name), "query_start_loc", None)) is not None
        )
        tokens = decoded(inputs_embeds) if input_ids is None else numbers(input_ids)
        self.judge.begin_drafting(decoded(hidden_states, 1), starts, tokens)
        fields = self._run_layers(self.passes[1], starts)
        hidden = encoded(hidden_states.shape[1:].numel(), hidden_states.dtype, *fields).view(
            hidden_states.shape
        )
        drafter = getattr(self.runner, "drafter", None)
        is_mtp = self.config.speculative_config.method == "mtp"
        return (
            (hidden, hidden)
            if (drafter.model_returns_tuple() if drafter else not is_mtp)
            else hidden
        )

    def _run_layers(self, names: list[str], starts: Numbers) -> tuple[Numbers, Numbers]:
        """All write before any reads, since a hit may be on a block of this very step."""
        context = get_forward_context()
        told = context.attn_metadata
        all_ids = [one for name in names for one in self.ids.get(name, ())]
        names = [name for name in names if name in self.ids and name in told]
        for name in names:
            layer = self.caches[self.ids[name][0]].layer
            if layer.is_state or layer.reads_layer is not None:
                continue
            is_the_runners = hasattr(self.modules[name], "impl") and layer.entry_tokens == 1
            slots = context.slot_mapping[name] if is_the_runners else told[name].slot_mapping
            self.judge.write(self.ids[name][0], numbers(slots))
        found: dict[int, Any] = {}
        for name in names:
            try:
                self._read(name, told[name], starts, found)
            except Unreadable as why:
                raise UnreadableLayer(name, str(why)) from None
        return self.judge.end(np.array(all_ids, np.int64))

    def _read(self, name: str, metadata: Any, starts: Numbers, found: dict[int, Any]) -> None:
        """`found` has what was read of each metadata so far, as layers share them."""
        for number in self.ids[name]:
            layer = self.caches[number].layer
            if layer.ring_tokens:
                continue
            if id(metadata) not in found:
                block_tokens = self.config.cache_config.mamba_block_size
                found[id(metadata)] = (
                    state_rows(metadata, block_tokens)
                    if layer.is_state
                    else reads_of(metadata, starts)
                )
            if layer.is_state:
                self.judge.recur(
                    number, [row[layer.recent_tokens == 0] for row in found[id(metadata)]]
                )
            else:
                for reads in found[id(metadata)]:
                    # Only its builder would have cut the lengths to a chunk.
                    is_uncut = layer.chunk_tokens and name in self.without_builder
                    self.judge.read(number, *(reads._replace(lengths=NONE) if is_uncut else reads))


def _embedded(
    make: Any,
    input_ids: Any,
    multimodal_embeddings: Any = None,
    *,
    is_multimodal: Any = None,
    **_: Any,
) -> Any:
    hidden = make(numbers(input_ids))
    if multimodal_embeddings:
        hidden[is_multimodal] = torch.cat(list(multimodal_embeddings))
    return hidden
