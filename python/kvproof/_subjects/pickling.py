"""Sends a subject to a worker.

The worker imports the subject's module, and finds there what pickle cannot carry: compiled
extensions, library handles, autotuned kernels.
"""

import importlib
import importlib.util
import io
import marshal
import pickle
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from kvproof._subjects.running import innermost


def global_of(module: str, name: str) -> Any:
    return getattr(importlib.import_module(module), name)


def has_a_home(value: Any) -> bool:
    """Such a class or function may be a global of the subject's module only in this process."""
    if not isinstance(value, type | FunctionType):
        return False
    return getattr(sys.modules.get(value.__module__), value.__qualname__, None) is value


class KernelPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Also takes Triton kernels, which are compiled from their source file."""

    def reducer_override(self, value: Any) -> Any:
        # cloudpickle would drop the file's name.
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        if type(value).__name__ in ("JITFunction", "InterpretedFunction"):
            return sys.modules["triton"].jit, (value.fn,)
        return super().reducer_override(value)


class SubjectPickler(KernelPickler):
    def __init__(self, file: io.BytesIO, module: str | None) -> None:
        super().__init__(file)
        self.module = module
        self.names = (
            {id(v): name for name, v in vars(sys.modules[module]).items()} if module else {}
        )

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self.names and not has_a_home(value):
            return global_of, (self.module, self.names[id(value)])
        return super().reducer_override(value)


def pickled(function: object, subject: object) -> bytes:
    module = getattr(innermost(subject), "__module__", None)
    file = getattr(sys.modules.get(module or ""), "__file__", None)
    if module == "__main__" or file is None:
        module = None
    stream = io.BytesIO()
    pickle.dump((module, file), stream)
    SubjectPickler(stream, module).dump(function)
    return stream.getvalue()


def unpickled(payload: bytes) -> Any:
    stream = io.BytesIO(payload)
    module, file = pickle.load(stream)
    if module is not None:
        import_from_anywhere(module, file)
    return pickle.load(stream)


def import_from_anywhere(name: str, file: str) -> None:
    """pytest's importlib mode gives a test file a name that cannot be imported."""
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        spec = importlib.util.spec_from_file_location(name, file)
        if not f"{name}.".startswith(f"{error.name}.") or spec is None or spec.loader is None:
            raise
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
