"""All that a kernel's text depends on besides its arguments: its helpers, and their constants.

Triton's own hash leaves out the helpers' files and a constant named as `module.NAME`, and it is
not renewed when a test replaces one.
"""

import ast
import types
from collections.abc import Iterable, Mapping
from typing import Any

from kvproof._triton.patching import ABSENT


class Sources:
    def __init__(self, roots: Iterable[object], function_type: type) -> None:
        self.words: list[str] = []
        self._function_type = function_type
        self._seen: set[int] = set()
        self._bindings: dict[tuple[int, str], tuple[Mapping[str, Any], str, object]] = {}
        for root in roots:
            self._add(root)

    def are_current(self) -> bool:
        for scope, name, value in self._bindings.values():
            if scope.get(name, ABSENT) is not value:
                return False
        return True

    def _add(self, value: Any) -> None:
        if isinstance(value, self._function_type):
            self._add_function(value)
        elif isinstance(value, tuple | list):
            self.words.append(f"{getattr(value, '_fields', '')} of {len(value)}")
            for part in value:
                self._add(part)
        elif getattr(value, "__triton_aggregate__", False):
            self.words.append(f"{value.__qualname__} {list(value.__annotations__)}")
            self._add(list(value.hash_attrs))
        elif type(value).__name__ == "constexpr":
            self._add(value.value)
        elif isinstance(value, types.FunctionType | type | types.ModuleType):
            self.words.append(f"{getattr(value, '__module__', '')}.{value.__name__}")
        else:
            self.words.append(repr(value))

    def _add_function(self, function: Any) -> None:
        code = function.fn.__code__
        self.words.append(f"{code.co_filename}:{code.co_firstlineno}")
        if id(function) in self._seen or function.__module__.startswith("triton."):
            return
        self._seen.add(id(function))
        self.words.append(function.src)
        self._watch(vars(function), "_src")
        self._add([parameter.default for parameter in function.signature.parameters.values()])
        scope = function.get_capture_scope()
        for node in ast.walk(function.parse()):
            if (value := self._named(node, scope, code.co_varnames)) is not ABSENT:
                self._add(value)

    def _named(self, node: ast.AST, scope: Mapping[str, Any], local: tuple[str, ...]) -> object:
        if isinstance(node, ast.Name) and node.id not in local:
            return self._watch(scope, node.id)
        if isinstance(node, ast.Attribute):
            owner = self._named(node.value, scope, local)
            if isinstance(owner, types.ModuleType):
                is_tritons = owner.__name__.partition(".")[0] == "triton"
                return ABSENT if is_tritons else self._watch(vars(owner), node.attr)
            if owner is not ABSENT:
                return getattr(owner, node.attr, ABSENT)
        return ABSENT

    def _watch(self, scope: Mapping[str, Any], name: str) -> object:
        value = scope.get(name, ABSENT)
        if value is not ABSENT:
            self._bindings[id(scope), name] = (scope, name, value)
        return value
