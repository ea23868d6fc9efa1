"""Captures launches where Triton would compile them, and lowers them with its own front end.

Only this module touches Triton's private parts. It tests for features, never for a version.
"""

import contextlib
import copy
import functools
import inspect
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton

from kvproof import _core
from kvproof._triton.lowered import Lowered, stored
from kvproof._triton.patching import environment, patched
from kvproof._triton.sources import Sources
from kvproof._triton.stand_in import has_gpu

try:
    import triton.language as tl
    from triton import knobs
    from triton._C.libtriton import ir, passes
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend
    from triton.compiler.errors import CompileTimeAssertionFailure
    from triton.runtime import driver, interpreter
    from triton.runtime.autotuner import Autotuner
    from triton.runtime.interpreter import InterpretedFunction, _LangPatchScope  # noqa: F401
    from triton.runtime.jit import JITCallable, JITFunction, create_function_from_signature

    _pack_args = JITFunction._pack_args
    _rewrite_descriptors = passes.ttir.add_rewrite_tensor_descriptor_to_pointer
except (ImportError, AttributeError) as lack:
    raise ImportError(
        f"kvproof cannot read the kernels of Triton {triton.__version__}: {lack}. "
        "It is tested with Triton 3.6 to 3.9"
    ) from lack

TARGET = GPUTarget("cuda", 90, 32)
BACKEND = make_backend(TARGET)
FIXED_OPTIONS = {
    "debug": True,  # Keeps the kernel's own assertions.
    "sanitize_overflow": False,
    "enable_fp_fusion": False,  # It changes no IR, but Triton 3.9 warns if it is not chosen.
    "supported_fp8_dtypes": ("fp8e4nv", "fp8e5", "fp8e4b15", "fp8e4b8", "fp8e5b16"),
}
AMD_OPTIONS = ("waves_per_eu", "matrix_instr_nonkdim", "kpack", "schedule_hint")

Handler = Callable[["Launch"], object]
_handlers: list[tuple[Handler, bool]] = []
_switching = threading.RLock()
_usual_runs: dict[type, Callable[..., object]] = {}


class _Thread(threading.local):
    runs_as_usual = False
    captured: "list[Launch] | None" = None


_thread = _Thread()


# Triton makes every function either compiled or interpreted, when it is defined. Each of these two
# lets the functions of one kind pass for the other.


def _compiled(function: Any) -> Any:
    if type(function) is not InterpretedFunction:
        return function
    own = object.__getattribute__(function, "__dict__")
    if "_kvproof_compiled" not in own:
        own["_kvproof_compiled"] = JITFunction(own["fn"], **own["kwargs"])
    return own["_kvproof_compiled"]


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    def of_compiled(function: object, name: str) -> object:
        return getattr(_compiled(function), name)

    with _switching:
        _undo_interpreter()
        methods = {
            name: function
            for name in vars(tl.tensor)
            if type(function := vars(tl.standard).get(name)) is InterpretedFunction
        }
        with (
            knobs.runtime.scope(),
            environment(TRITON_DISABLE_LINE_INFO="0"),
            patched(tl.tensor, **methods),
            # This answers for `__class__` too, and so for `isinstance`.
            patched(InterpretedFunction, __getattribute__=of_compiled),
            patched(JITFunction, noinline=property(lambda _: False, lambda *_: None)),
        ):
            knobs.runtime.interpret = False
            yield


@contextlib.contextmanager
def _interpreting() -> Iterator[None]:
    def call(function: Any, *args: object, **kwargs: object) -> object:
        return _interpreted(function)(*args, **kwargs)

    def as_method(function: Any, owner: object, _: object = None) -> object:
        return function if owner is None else types.MethodType(function, owner)

    with _switching, knobs.runtime.scope(), patched(JITFunction, __call__=call, __get__=as_method):
        knobs.runtime.interpret = True
        try:
            yield
        finally:
            _undo_interpreter()


@functools.cache
def _interpreted_anew(plain: Callable[..., object]) -> Any:
    return InterpretedFunction(plain)


def _interpreted(function: Any) -> Any:
    return _interpreted_anew(function.fn)


def _undo_interpreter() -> None:
    """When a kernel calls a helper, the interpreter leaves its own functions in the language."""

    def is_left(value: Any) -> bool:
        value = value.func if isinstance(value, functools.partial) else value
        is_function = isinstance(value, types.FunctionType)
        return value is print or (is_function and value.__globals__ is vars(interpreter))

    owners = (tl, tl.core, tl.math, tl.tensor, tl.core.tensor_descriptor_base)
    for owner in owners:
        for name, value in list(vars(owner).items()):
            if not is_left(value):
                continue
            wrapped = (getattr(value, "__kwdefaults__", None) or {}).get("member")
            same_name = vars(tl if owner is tl.core else tl.core).get(name)
            for original in (wrapped, same_name if inspect.ismodule(owner) else None):
                if original is not None and not is_left(original):
                    setattr(owner, name, original)
                    break


class _Kernel:
    """What is kept with one function."""

    def __init__(self, function: Any) -> None:
        self.compiled = _compiled(function)
        # The first binding imports more of Triton, which fails if TRITON_INTERPRET has changed.
        with _compiling():
            triton.runtime.jit.mangle_type(0)
        parameters = [copy.copy(parameter) for parameter in self.compiled.params]
        # Alignment changes no value, and each kind of it would be lowered again.
        for parameter in parameters:
            parameter.do_not_specialize_on_alignment = True
        self.bind = create_function_from_signature(self.compiled.signature, parameters, BACKEND)
        self.lowered: dict[object, tuple[Lowered, Sources]] = {}


class Launch:
    """One call of a kernel, after its heuristics and hooks."""

    config = ""
    """The autotuner's choice, in words, if there is one."""
    is_trial = False
    """A config that the autotuner could have chosen. It is to be looked at, and not run."""
    _tuned: Callable[[], object] | None = None

    def __init__(
        self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], grid: Any
    ) -> None:
        self._function, self._args, self._kwargs, self._grid = function, args, kwargs, grid
        self.name: str = function.fn.__name__

    @property
    def file(self) -> str:
        return str(self._function.fn.__code__.co_filename)

    @property
    def line(self) -> int:
        return int(self._function.fn.__code__.co_firstlineno)

    @property
    def is_interpreted(self) -> bool:
        """Whether TRITON_INTERPRET was set when the kernel was defined."""
        return type(self._function) is InterpretedFunction

    _binding: tuple[_Kernel, dict[str, Any], list[Any], dict[str, Any]] | None = None

    def _bound(self) -> tuple[_Kernel, dict[str, Any], list[Any], dict[str, Any]]:
        if self._binding is None:
            own = vars(self._function)
            kernel = own.get("_kvproof") or own.setdefault("_kvproof", _Kernel(self._function))
            try:
                self._binding = (kernel, *kernel.bind(*self._args, **self._kwargs))
            except TypeError:
                with _compiling():  # An argument may be an interpreted function.
                    self._binding = (kernel, *kernel.bind(*self._args, **self._kwargs))
        return self._binding

    @property
    def grid(self) -> tuple[int, int, int]:
        grid = self._grid(self._bound()[1]) if callable(self._grid) else self._grid
        x, y, z = (*grid, 1, 1)[:3]
        return int(x), int(y), int(z)

    @property
    def arguments(self) -> list[tuple[str, str, Any]]:
        """For each parameter of the lowered kernel: its name, Triton's type, and the value."""
        _, values, specialization, _ = self._bound()
        flat: list[tuple[str, str, Any]] = []
        for (name, value), (kind, _) in zip(values.items(), specialization, strict=True):
            if kind == "constexpr":
                continue
            if type(kind) is str and kind[0] != "t":
                flat.append((name, kind, value))
            else:
                flat += _flattened(name, kind, value)
        return flat

    @property
    def tensors(self) -> list[tuple[str, Any]]:
        """Those among the arguments, by name."""
        pointers = [(name, tensor_of(value)) for name, _, value in self.arguments]
        return [(name, tensor) for name, tensor in pointers if tensor is not None]

    def with_copies_of(self, tensors: list[Any]) -> "Launch":
        """So that facts can be stated of them for this launch alone."""
        copies = {id(tensor): tensor.clone() for tensor in tensors}
        args = tuple(copies.get(id(value), value) for value in self._args)
        kwargs = {name: copies.get(id(value), value) for name, value in self._kwargs.items()}
        return Launch(self._function, args, kwargs, self._grid)

    def lower(self) -> Lowered:
        kernel, values, specialization, options = self._bound()
        # With the types, since 1, 1.0 and True are equal.
        key = (*specialization, *map(type, values.values()), str(options) if options else "")
        known = kernel.lowered.get(key)
        if known is None or not known[1].are_current():
            with _compiling():
                known = _lower(kernel.compiled, values, specialization, options)
            kernel.lowered[key] = known
        return known[0]

    def run_as_usual(self) -> object:
        """As if nothing had captured it. An autotuner measures and chooses for itself."""
        _thread.runs_as_usual = True
        try:
            with patched(self._function, pre_run_hooks=[]):
                if self._tuned is not None:
                    return self._tuned()
                return self._function.run(
                    *self._args, grid=self._grid, warmup=False, **self._kwargs
                )
        finally:
            _thread.runs_as_usual = False

    def interpret(self) -> None:
        grid = self._grid if self.is_interpreted else self.grid
        with _interpreting():
            run = _usual_runs[InterpretedFunction]
            run(_interpreted(self._function), *self._args, grid=grid, warmup=False, **self._kwargs)


def tensor_of(value: Any) -> Any:
    """The tensor that an argument is or wraps, or None."""
    if isinstance(value, torch.Tensor):
        return value
    base = getattr(value, "base", None)
    return base if isinstance(base, torch.Tensor) else None


def _flattened(name: str, kind: Any, value: Any) -> Iterator[tuple[str, str, Any]]:
    if isinstance(kind, tuple):
        fields = getattr(value, "_fields", None)
        for index, (part_kind, part) in enumerate(zip(kind, value, strict=True)):
            part_name = f"{name}.{fields[index]}" if fields else f"{name}[{index}]"
            yield from _flattened(part_name, part_kind, part)
    elif kind.startswith("tensordesc"):
        # As Triton's launcher passes one to a card that has no descriptors of its own.
        shape = [(f"{name}.shape[{axis}]", "i64", size) for axis, size in enumerate(value.shape)]
        strides = [(f"{name}.strides[{axis}]", "i64", by) for axis, by in enumerate(value.strides)]
        flags = [(f"{name}.padding", "u1", value.padding == "nan")]
        if hasattr(value, "round_f32_to_tf32"):
            flags.append((f"{name}.round_f32_to_tf32", "u1", value.round_f32_to_tf32))
        yield from [(name, "*", value.base), *shape, *strides, *flags, *shape, *strides]
    elif kind != "constexpr":
        yield name, kind, value


def _lower(
    function: Any, values: dict[str, Any], specialization: list[Any], given: dict[str, Any]
) -> tuple[Lowered, Sources]:
    if function.is_gluon():
        raise _core.Unsupported("a kernel in Gluon")
    given = {name: value for name, value in given.items() if name not in AMD_OPTIONS}
    options, signature, constants, _ = _pack_args(
        function, BACKEND, given | FIXED_OPTIONS, values, specialization, given
    )

    def to_text() -> str:
        context = ir.context()
        ir.load_dialects(context)
        BACKEND.load_dialects(context)
        codegen = BACKEND.get_codegen_implementation(options)
        source = ASTSource(function, signature, constants)
        module = source.make_ir(TARGET, options, codegen, BACKEND.get_module_map(), context)
        manager = ir.pass_manager(context)
        passes.common.add_inliner(manager)
        if hasattr(passes.ttir, "add_rewrite_tensor_pointer"):
            passes.ttir.add_rewrite_tensor_pointer(manager)
        _rewrite_descriptors(manager)
        passes.common.add_canonicalizer(manager)
        passes.common.add_cse(manager)
        passes.common.add_symbol_dce(manager)
        manager.run(module, "kvproof")
        # The bindings cannot ask for the generic form, but MLIR prints an invalid module in it.
        builder = ir.builder(context)
        no_type = builder.get_function_ty([], [])
        unfinished = builder.get_or_insert_function(module, "unfinished", no_type, "private", False)
        module.push_back(unfinished)
        unfinished.add_entry_block()
        return str(module.str())

    sources = Sources([function, *constants.values()], JITCallable)
    # A kernel can ask which card it is for.
    card = tl.target_info.current_target()
    key = (triton.__version__, triton.__file__, card, signature, list(constants), given)
    return stored(knobs.cache.dir, repr((key, sources.words)), to_text), sources


def _run_kernel(function: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> object:
    is_interpreted = type(function) is InterpretedFunction
    if _thread.runs_as_usual or not _handlers or (warmup and has_gpu()):
        usual = _usual_runs[InterpretedFunction if is_interpreted else JITFunction]
        return usual(function, *args, grid=grid, warmup=warmup, **kwargs)
    if warmup:
        return None
    for hook in function.pre_run_hooks:
        hook(*args, **kwargs)
    launch = Launch(function, args, kwargs, grid)
    if _thread.captured is not None:
        _thread.captured.append(launch)
        return None
    return _handlers[-1][0](launch)


def _run_autotuner(tuner: Any, *args: Any, **kwargs: Any) -> object:
    as_usual = functools.partial(_usual_runs[Autotuner], tuner, *args, **kwargs)
    if _thread.runs_as_usual or not _handlers or (kwargs.get("warmup") and has_gpu()):
        return as_usual()
    if kwargs.get("warmup"):
        return None
    handler, wants_every_config = _handlers[-1]
    tuner.nargs = dict(zip(tuner.arg_names, args, strict=False))
    configs = list(tuner.prune_configs(kwargs) if len(tuner.configs) > 1 else tuner.configs)

    def launch_of(config: Any) -> Launch:
        if config.pre_hook is not None:
            config.pre_hook({**tuner.nargs, **kwargs, **config.all_kwargs()})
        captured: list[Launch] = []
        _thread.captured = captured
        try:
            tuner.fn.run(*args, **kwargs, **config.all_kwargs())
        finally:
            _thread.captured = None
        launch = captured[-1]
        settings = {**config.kwargs, "num_warps": config.num_warps}
        launch.config = ", ".join(f"{name}={value}" for name, value in settings.items())
        launch._tuned = as_usual
        return launch

    # As the autotuner does, pass over a config that the kernel refuses.
    for place, config in enumerate(configs):  # noqa: B007
        chosen = launch_of(config)
        if len(configs) == 1 or not _is_refused(chosen):
            break
    tuner.best_config = config
    others = configs[place + 1 :] if wants_every_config else []
    for other in others:
        trial = launch_of(other)
        trial.is_trial = True
        if not _is_refused(trial):
            handler(trial)
    # The chosen one comes last, since it may change the inputs. Its hook has the last word too.
    if any(other.pre_hook is not None for other in others):
        chosen = launch_of(config)
    tuner.nargs = None
    return handler(chosen)


def _is_refused(launch: Launch) -> bool:
    try:
        launch.lower()
    except Exception as error:  # Any other is the handler's to meet.
        return isinstance(error, CompileTimeAssertionFailure)
    return False


@contextlib.contextmanager
def intercepting(handler: Handler, *, every_config: bool = False) -> Iterator[None]:
    """Each launch, in any thread, calls `handler` instead of compiling. The innermost wins.

    An autotuner gives its first config, and with `every_config` the others before it, as trials.
    """
    runs = {JITFunction: _run_kernel, InterpretedFunction: _run_kernel, Autotuner: _run_autotuner}
    entry = (handler, every_config)
    with _switching:
        if not _handlers:
            for owner, run in runs.items():
                _usual_runs[owner], owner.run = owner.run, run
        _handlers.append(entry)
    try:
        yield
    finally:
        with _switching:
            del _handlers[max(place for place, held in enumerate(_handlers) if held is entry)]
            if not _handlers:
                for owner in runs:
                    owner.run = _usual_runs[owner]


def driver_standing_in(answers: dict[str, object]) -> contextlib.AbstractContextManager[None]:
    """Triton's `driver.active` is then an H100's, with these further attributes."""
    stand_in = types.SimpleNamespace(get_current_target=lambda: TARGET, **answers)
    return patched(driver, _active=stand_in, _default=stand_in)
