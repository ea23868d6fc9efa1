"""Writes the statements by which a reproducer gets its subject.

A function or class is imported if it can be, so that the test follows its fixes. If importing it
would need kvproof, its source is copied. All else, such as a closure or an instance, is pickled.
"""

import ast
import base64
import builtins
import functools
import inspect
import io
import os
import sys
import textwrap
from typing import Any

from kvproof._reproducers import loading
from kvproof._reproducers.source import (
    Copies,
    Definition,
    ModuleSource,
    NoSource,
    first_line,
    global_names,
)
from kvproof._subjects.pickling import KernelPickler


def is_literal(value: object) -> bool:
    if type(value) in (tuple, list):
        return all(map(is_literal, value))  # type: ignore[call-overload]
    if type(value) is dict:
        return is_literal(list(value.items()))
    is_finite_float = type(value) is float and value - value == 0
    return is_finite_float or value is None or type(value) in (bool, int, str)


def definition_behind(value: Any) -> Any:
    """The function or class under any decorators. A Triton kernel keeps its function as `fn`."""
    while not inspect.isclass(value) and callable(getattr(value, "__dict__", {}).get("fn")):
        value = value.fn
    inner = value if inspect.isclass(value) else inspect.unwrap(value)
    return inner if inspect.isfunction(inner) or inspect.isclass(inner) else None


def namespace_of(defined: Any) -> dict[str, Any]:
    if inspect.isclass(defined):
        return getattr(sys.modules.get(defined.__module__), "__dict__", {})
    namespace: dict[str, Any] = defined.__globals__
    return namespace


def is_found_by_name(module: ModuleSource) -> bool:
    parts = module.name.split(".")
    return (
        all(map(str.isidentifier, parts))
        and getattr(sys.modules.get(module.name), "__dict__", None) is module.namespace
        and any(finder.find_spec(parts[0], None) for finder in sys.meta_path)
    )


def has_closure(defined: Any) -> bool:
    members = vars(defined).values() if inspect.isclass(defined) else [defined]
    free = {name for one in members if inspect.isfunction(one) for name in one.__code__.co_freevars}
    return bool(free - {"__class__", defined.__name__})


def node_of(defined: Any, module: ModuleSource) -> Definition | ast.Lambda | None:
    found = [
        node
        for node in ast.walk(module.tree)
        if isinstance(node, Definition | ast.Lambda)
        and getattr(node, "name", "<lambda>") == defined.__name__
        and (inspect.isclass(defined) or first_line(node) == defined.__code__.co_firstlineno)
    ]
    return found[0] if len(found) == 1 else None


class PartsPickler(KernelPickler):
    """Leaves out each function and class that the reproducer can name."""

    def __init__(self, file: io.BytesIO, source: "SubjectSource") -> None:
        super().__init__(file)
        self.source = source
        self.parts: dict[str, int] = {}

    def persistent_id(self, value: Any) -> int | None:
        name = self.source.name_for(value, in_pickle=True)
        return None if name is None else self.parts.setdefault(name, len(self.parts))


class SubjectSource:
    def __init__(self, subject: object) -> None:
        self.copies = Copies()
        self.modules: dict[tuple[int, str | None], ModuleSource] = {}
        self.wanted: dict[ModuleSource, set[str]] = {}
        self.locals: dict[str, tuple[object, ModuleSource, Definition]] = {}
        self.imported: set[ModuleSource] = set()
        expression = self.expression(subject)
        for module, names in self.wanted.items():
            self.copies.add(module, names)
        for _, module, node in self.locals.values():
            self.copies.add_definition(module, node)
        self.copies.add_line(f"SUBJECT = {expression}")

    def module_of(self, namespace: dict[str, Any], file: str | None = None) -> ModuleSource:
        # In a notebook each cell is a file, and the module has none.
        file = None if namespace.get("__file__") else file
        if (id(namespace), file) not in self.modules:
            self.modules[id(namespace), file] = ModuleSource(namespace, file)
        return self.modules[id(namespace), file]

    def want(self, module: ModuleSource, *names: str) -> None:
        self.wanted.setdefault(module, set()).update(names)

    def expression(self, value: Any) -> str:
        if is_literal(value):
            return repr(value)
        if type(value) is functools.partial:
            self.copies.add_line("import functools")
            parts = [self.expression(part) for part in (value.func, *value.args)]
            parts += (f"{key}={self.expression(part)}" for key, part in value.keywords.items())
            return f"functools.partial({', '.join(parts)})"
        return self.name_for(value) or self.pickled(value)

    def name_for(self, value: Any, in_pickle: bool = False) -> str | None:
        """An expression for a function or class that is imported or copied."""
        defined = definition_behind(value) if callable(value) else None
        if defined is None:
            return None
        name: str = defined.__name__
        code = getattr(defined, "__code__", None)
        module = self.module_of(namespace_of(defined), code and code.co_filename)
        if module.namespace.get(name) is not value:
            return self.copy_of_local(value, defined, module)
        if module.name == "__main__" or module.needs_kvproof():
            if not module.binds(name):
                return self.copy_of_local(value, defined, module)
            self.want(module, name)
            return name
        if is_found_by_name(module):
            if in_pickle and value is defined:
                return None
            self.imported.add(module)
            self.copies.add_line(f"import {module.name}")
            return f"{module.name}.{name}"
        if not os.path.isfile(module.file):
            return None
        self.imported.add(module)
        self.want(self.module_of(vars(loading)), "module_of_file")
        return f"module_of_file({module.name!r}, {os.path.abspath(module.file)!r}).{name}"

    def copy_of_local(self, value: Any, defined: Any, module: ModuleSource) -> str | None:
        """Only if its text would mean the same at the top level of the module."""
        node = None if has_closure(defined) else node_of(defined, module)
        is_decorated = isinstance(node, ast.FunctionDef) and bool(node.decorator_list)
        if node is None or is_decorated != (value is not defined):
            return None
        name: str = defined.__name__
        names = global_names(ast.unparse(node)) - {name}
        if not all(module.binds(one) or hasattr(builtins, one) for one in names):
            return None
        if not isinstance(node, ast.Lambda) and (
            module.binds(name)
            or self.locals.setdefault(name, (value, module, node))[0] is not value
        ):
            return None
        self.want(module, *names)
        return ast.unparse(node) if isinstance(node, ast.Lambda) else name

    def pickled(self, value: object) -> str:
        stream = io.BytesIO()
        pickler = PartsPickler(stream, self)
        try:
            pickler.dump(value)
        except Exception as error:
            raise NoSource(f"the subject can be neither imported nor pickled: {error}") from None
        self.want(self.module_of(vars(loading)), "saved_object")
        lines = textwrap.wrap(base64.b64encode(stream.getvalue()).decode(), 90)
        arguments = [f"[{', '.join(pickler.parts)}],", *map(repr, lines)]
        return "saved_object(" + "".join(f"\n    {line}" for line in arguments) + "\n)"

    def plain_globals(self) -> list[tuple[str | None, str, str]]:
        """The module, name and value of each. The module is None if the global is copied."""
        places = [(module.name, module, set(module.namespace)) for module in self.imported]
        copied = [(None, module, set(self.copies.owners)) for module in self.wanted]
        return [
            (home, name, repr(value))
            for home, module, names in (*places, *copied)
            for name, value in module.namespace.items()
            if name in names and not name.startswith("__") and is_literal(value)
        ]
