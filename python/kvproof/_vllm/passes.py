"""What one rank's layers do in a forward pass: they hand the judge what their kernels are told.

Each part is work of the device's. So in a graph it keeps the metadata of the capture, whose numbers
are frozen, and whose tensors hold what the runner has since put in those very buffers.
"""

import copy
import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from vllm.distributed.kv_transfer import get_kv_transfer_group, has_kv_transfer_group
from vllm.forward_context import get_forward_context

from kvproof import _core
from kvproof._engine.device import work
from kvproof._engine.device.memory import is_on_card
from kvproof._engine.hidden_states import decoded, encoded
from kvproof._engine.processes.tasks import here
from kvproof._outcomes import Undecided
from kvproof._vllm.caches import Cache, Unreadable
from kvproof._vllm.state_slots import state_rows
from kvproof._vllm.tables import NONE, Numbers, numbers, reads_of

OF_THE_MODEL = work.DEVICE.add_label("a pass of the model", "", "", 0)
OF_THE_DRAFTER = work.DEVICE.add_label("a pass of the drafter", "", "", 0)
NO_ROWS = np.zeros(1, np.int64)


class UnreadableLayer(Undecided):
    def __init__(self, passes: "Passes", layer: str, form: str) -> None:
        super().__init__(f'layer "{layer}" is given {form}, which kvproof cannot read')
        self.passes, self.layer, self.form = passes, layer, form


class Stamps:
    """What all ranks and engines have in common."""

    judge: _core.EngineJudge | None = None  # None as the engine starts.
    running: Callable[[], Numbers]

    def __init__(self) -> None:
        self.caches: list[Cache] = []
        self.steps_begun: dict[int, int] = {}  # By engine.


def _frozen(metadata: Any) -> Any:
    """A builder may go on changing the object that it has returned."""
    if not dataclasses.is_dataclass(metadata):
        return metadata
    own = copy.copy(metadata)
    for name in ("decode", "prefill"):
        if hasattr(own, name):
            object.__setattr__(own, name, _frozen(getattr(own, name)))
    return own


def _symbols_in(inputs: Any) -> Numbers:
    return decoded(inputs) if inputs.is_floating_point() else numbers(inputs)


def _fill(hidden: Any, *fields: Numbers) -> None:
    hidden.copy_(encoded(hidden.shape[1:].numel(), hidden.dtype, *fields).view(hidden.shape))


class Passes:
    def __init__(self, config: Any, runner: Any, stamps: Stamps) -> None:
        self.config, self.runner, self.stamps = config, runner, stamps
        self.modules = config.compilation_config.static_forward_context
        self.layers: list[list[str]] = []  # The model's, and then the drafter's.
        self.ids: dict[str, list[int]] = {}  # Of each layer's caches.
        self.without_builder: set[str] = set()
        self.is_dummy = False
        self._batch: Any = None
        self._steps_begun = 0
        self._starts = NO_ROWS
        self._found: dict[int, Any] = {}  # In each metadata of this pass, as layers share them.
        if prepare := getattr(runner, "prepare_inputs", None):
            runner.prepare_inputs = functools.partial(self._note_batch, prepare)

    def _note_batch(self, prepare: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        self._batch = prepare(*arguments, **options)
        return self._batch

    def _rows(self) -> tuple[Numbers, Numbers]:
        """Of the runner's batch: the requests, and where their tokens start."""
        if self.is_dummy:
            return NONE, NO_ROWS
        names = (self._batch or self.runner.input_batch).req_ids
        starts = self._batch.query_start_loc if self._batch else self.runner.query_start_loc.gpu
        return np.array(list(map(int, names)), np.int64), numbers(starts)[: len(names) + 1]

    def _launch(
        self,
        label: int,
        part: Callable[[_core.EngineJudge], None],
        reads: list[Any],
        writes: list[Any],
    ) -> None:
        def kernel() -> None:
            if (judge := self.stamps.judge) is None:
                for tensor in writes:
                    tensor.zero_()
            else:
                part(judge)
                judge.hand_over(work.DEVICE)

        work.launch(label, kernel, reads, writes)

    def _told(self) -> dict[str, Any]:
        told = get_forward_context().attn_metadata or {}
        if here.capture is None:
            return told
        frozen = {id(one): _frozen(one) for one in told.values()}
        return {name: frozen[id(one)] for name, one in told.items()}

    def run_model(self, inputs: Any, positions: Any, hidden: Any, is_last_stage: bool) -> None:
        def begin(judge: _core.EngineJudge) -> None:
            requests, self._starts = self._rows()
            self._found.clear()
            self._steps_begun += 1
            begun, engine = self.stamps.steps_begun, here.process.engine
            repeats = self._steps_begun <= begun.get(engine, 0)
            begun[engine] = max(self._steps_begun, begun.get(engine, 0))
            judge.note_running(self.stamps.running())
            # With M-RoPE, the places kept for drafts that never came have stale positions.
            is_plain = positions.dim() == 1
            own = numbers(positions if is_plain else positions[0])
            judge.begin(requests, self._starts, _symbols_in(inputs), own, is_plain, repeats)

        def end(judge: _core.EngineJudge) -> None:
            fields = judge.end(self._all_ids(0))
            _fill(hidden, *(fields if is_last_stage else [_symbols_in(inputs)]))

        self._launch(OF_THE_MODEL, begin, [inputs, positions], [])
        self._run_layers(OF_THE_MODEL, self.layers[0], self._told())
        self._launch(OF_THE_MODEL, end, [], [hidden])

    def run_drafter(self, inputs: Any, sources: Any, hidden: Any) -> None:
        told = self._told()
        all_starts = (getattr(told.get(name), "query_start_loc", None) for name in self.layers[1])
        starts = next((one for one in all_starts if one is not None), None)

        def begin(judge: _core.EngineJudge) -> None:
            self._starts = NO_ROWS if self.is_dummy else numbers(starts)
            self._found.clear()
            judge.begin_drafting(decoded(sources, 1), self._starts, _symbols_in(inputs))

        self._launch(OF_THE_DRAFTER, begin, [inputs, sources], [])
        self._run_layers(OF_THE_DRAFTER, self.layers[1], told)
        self._launch(
            OF_THE_DRAFTER, lambda judge: _fill(hidden, *judge.end(self._all_ids(1))), [], [hidden]
        )

    def _all_ids(self, model: int) -> Numbers:
        return np.array(
            [one for name in self.layers[model] for one in self.ids.get(name, ())], np.int64
        )

    def _run_layers(self, label: int, names: list[str], told: dict[str, Any]) -> None:
        context = get_forward_context()
        connector: Any = get_kv_transfer_group() if has_kv_transfer_group() else None
        for name in (name for name in names if name in told):
            module, metadata = self.modules[name], told[name]
            is_attention = hasattr(module, "impl")
            runners_slots = context.slot_mapping.get(name) if is_attention else None
            write = functools.partial(self._write, name, metadata, runners_slots)
            read = functools.partial(self._read, name, metadata)
            self._launch(label, write, [], [])
            # As attention itself calls it.
            is_hooked = (
                is_attention and connector is not None and connector.has_connector_metadata()
            )
            if is_hooked:
                connector.wait_for_layer_load(name)
            self._launch(label, read, [], [])
            if is_hooked:
                connector.save_kv_layer(name, module.kv_cache, metadata)

    def _write(
        self, name: str, metadata: Any, runners_slots: Any, judge: _core.EngineJudge
    ) -> None:
        for number in self.ids.get(name, ()):
            layer = self.stamps.caches[number].layer
            if layer.is_state or layer.reads_layer is not None:
                continue
            is_the_runners = runners_slots is not None and layer.entry_tokens == 1
            slots = runners_slots if is_the_runners else metadata.slot_mapping
            work.DEVICE.reads(slots)
            judge.write(number, numbers(slots))

    def _read(self, name: str, metadata: Any, judge: _core.EngineJudge) -> None:
        for number in self.ids.get(name, ()):
            layer = self.stamps.caches[number].layer
            if layer.ring_tokens:
                continue
            found = self._found_in(name, metadata, layer.is_state)
            if layer.is_state:
                judge.recur(number, [row[layer.recent_tokens == 0] for row in found])
                continue
            # Only its builder would have cut the lengths to a chunk, or to a rank's share.
            is_cut = (
                layer.chunk_tokens or self.config.parallel_config.decode_context_parallel_size > 1
            )
            for reads in found:
                is_uncut = is_cut and name in self.without_builder
                judge.read(number, *(reads._replace(lengths=NONE) if is_uncut else reads))

    def _found_in(self, name: str, metadata: Any, is_state: bool) -> Any:
        if id(metadata) not in self._found:
            tensors = [one for one in vars(metadata).values() if isinstance(one, torch.Tensor)]
            work.note(list(filter(is_on_card, tensors)), [])
            try:
                self._found[id(metadata)] = (
                    state_rows(metadata, self.config.cache_config.mamba_block_size)
                    if is_state
                    else []
                    if self.is_dummy
                    else reads_of(metadata, self._starts)
                )
            except Unreadable as why:
                raise UnreadableLayer(self, name, str(why)) from None
        return self._found[id(metadata)]
