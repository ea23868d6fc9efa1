"""Takes the place of one rank's model, but for its structure. passes.py has what its layers do."""

import contextlib
import functools
import importlib.util
from collections.abc import Callable, Iterator
from typing import Any

import torch
from vllm.compilation.cuda_graph import CUDAGraphWrapper
from vllm.config import CUDAGraphMode
from vllm.distributed import get_pp_group

from kvproof._engine.device.operations import as_kernel
from kvproof._engine.hidden_states import decoded, encoded, logits_of
from kvproof._triton.stand_in import GPU
from kvproof._vllm.passes import Passes, Stamps
from kvproof._vllm.tables import numbers

BREAKABLE = "vllm.compilation.breakable_cudagraph"


def _outside_piecewise_graphs(function: Callable[..., None]) -> Callable[..., None]:
    """Of the kind that is captured without the compiler, where a release has that."""
    if importlib.util.find_spec(BREAKABLE) is None:
        return function
    wrapped: Callable[..., None] = importlib.import_module(BREAKABLE).eager_break_during_capture(
        function
    )
    return wrapped


class Probe:
    def __init__(self, config: Any, runner: Any, stamps: Stamps) -> None:
        self.config, self.runner = config, runner
        self.passes = Passes(config, runner, stamps)
        self.weight_bytes = 0
        self.has_specialized_decode = False
        self.hidden: Any = None
        self._run_model = _outside_piecewise_graphs(self.passes.run_model)
        self._run_drafter = _outside_piecewise_graphs(self.passes.run_drafter)

    @contextlib.contextmanager
    def noting_layers(self) -> Iterator[Callable[[Any, Any], None]]:
        modules = self.passes.modules
        known = set(modules)
        yield self._take_over
        self.passes.layers.append([name for name in modules if name not in known])

    def _first_piece(self, model: Any) -> Callable[..., Any]:
        """Of a compiled model. Its graph reads the inputs where they were at its capture."""
        is_compiled = any(getattr(one, "do_not_compile", True) is False for one in model.modules())
        if not (
            is_compiled and self.config.compilation_config.cudagraph_mode.has_piecewise_cudagraphs()
        ):
            return lambda *inputs: inputs
        copy = as_kernel(lambda *inputs: tuple(one.clone() for one in inputs))
        piece: Callable[..., Any] = CUDAGraphWrapper(copy, self.config, CUDAGraphMode.PIECEWISE)
        return piece

    def _choose_the_stock_decode(self, model: Any) -> None:
        """At a model's own sizes vLLM may choose another, which it compiles from the weights."""
        for module in model.modules():
            if hasattr(module, "specialized_decode_config"):
                module.specialized_decode_config = None
                self.has_specialized_decode = True

    def _take_over(self, model: Any, model_config: Any) -> None:
        self._choose_the_stock_decode(model)
        self.weight_bytes += sum(weight.nbytes for weight in model.parameters())
        width, dtype = model_config.get_hidden_size(), model_config.dtype
        make = functools.partial(encoded, width, dtype)
        forward = (
            self._draft if self.passes.layers else functools.partial(self._forward, model, width)
        )
        logits = as_kernel(
            lambda hidden: logits_of(hidden, self.config.model_config.get_vocab_size())
        )
        top_tokens = as_kernel(lambda hidden: torch.from_numpy(decoded(hidden)))
        embed = as_kernel(lambda symbols: make(numbers(symbols)))
        own = {
            "forward": functools.partial(forward, self._first_piece(model)),
            "compute_logits": lambda hidden, *_, **__: logits(hidden),
            "get_top_tokens": lambda hidden, *_, **__: top_tokens(hidden),
            "embed_input_ids": functools.partial(_embedded, embed),
            "embed_multimodal": lambda parts, **_: [embed(part) for part in parts],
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
        if hasattr(model, "do_not_compile"):
            type(model).__call__ = torch.nn.Module.__call__

    def _widened(self, real: Any) -> Any:
        """Some drafters take several streams of the model's last hidden state, from one buffer."""
        if (buffer := real()) is not None and self.hidden is None:
            self.hidden = torch.zeros(buffer.shape, dtype=buffer.dtype, device=GPU)
        return self.hidden

    def _forward(
        self,
        model: Any,
        width: int,
        first_piece: Any,
        input_ids: Any,
        positions: Any,
        intermediate_tensors: Any = None,
        inputs_embeds: Any = None,
        **_: Any,
    ) -> Any:
        if not get_pp_group().is_first_rank:
            inputs_embeds = next(iter(intermediate_tensors.tensors.values()))
        inputs, positions = first_piece(
            input_ids if inputs_embeds is None else inputs_embeds, positions
        )
        dtype = self.config.model_config.dtype
        if not get_pp_group().is_last_rank:
            onward = model.make_empty_intermediate_tensors(len(inputs), dtype, GPU)
            self._run_model(inputs, positions, next(iter(onward.tensors.values())), False)
            return onward
        hidden = torch.empty((len(inputs), width), dtype=dtype, device=GPU)
        self._run_model(inputs, positions, hidden, True)
        if (
            hasattr(model, "get_mtp_target_hidden_states")
            and model.get_mtp_target_hidden_states() is not None
        ):
            self.hidden[: len(hidden)].view(len(hidden), -1, width).copy_(hidden[:, None])
        if getattr(self.runner, "use_aux_hidden_state_outputs", False):
            return hidden, [hidden] * 3
        return hidden

    def _draft(
        self,
        first_piece: Any,
        input_ids: Any,
        hidden_states: Any,
        inputs_embeds: Any = None,
        **_: Any,
    ) -> Any:
        inputs, sources = first_piece(
            inputs_embeds if input_ids is None else input_ids, hidden_states
        )
        hidden = torch.empty(hidden_states.shape, dtype=hidden_states.dtype, device=GPU)
        self._run_drafter(inputs, sources, hidden)
        drafter = getattr(self.runner, "drafter", None)
        is_mtp = self.config.speculative_config.method == "mtp"
        returns_both = drafter.model_returns_tuple() if drafter else not is_mtp
        return (hidden, hidden) if returns_both else hidden


def _embedded(
    embed: Any,
    input_ids: Any,
    multimodal_embeddings: Any = None,
    *,
    is_multimodal: Any = None,
    **_: Any,
) -> Any:
    hidden = embed(input_ids)
    if multimodal_embeddings:
        # torch reads a mask of the host's at once.
        hidden = _merged(hidden, is_multimodal.clone(), *multimodal_embeddings)
    return hidden


@as_kernel
def _merged(hidden: Any, is_multimodal: Any, *parts: Any) -> Any:
    return hidden.index_put((is_multimodal,), torch.cat(parts))
