"""How a reproducer gets a subject that no import statement names. Reproducers copy from here."""

import base64
import importlib.util
import io
import pickle
import sys
from types import ModuleType
from typing import Any


def module_of_file(name: str, file: str) -> ModuleType:
    if getattr(sys.modules.get(name), "__file__", None) != file:
        spec = importlib.util.spec_from_file_location(name, file)
        if spec is None or spec.loader is None:
            raise ImportError(f"{file} is no Python module")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def saved_object(parts: list[Any], pickled: str) -> Any:
    """The pickle refers to `parts` by index. It may need cloudpickle, and the same Python."""

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, index: int) -> Any:
            return parts[index]

    return Unpickler(io.BytesIO(base64.b64decode(pickled))).load()
