"""Cuts definitions out of their module, with all that they need from it."""

import ast
import functools
import importlib.util
import inspect
import linecache
import symtable
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

Import = ast.Import | ast.ImportFrom
Definition = ast.FunctionDef | ast.ClassDef


class NoSource(Exception):
    pass


def global_names(source: str) -> set[str]:
    """Those that it reads, other than in annotations."""
    names: set[str] = set()
    tables = [symtable.symtable(f"from __future__ import annotations\n{source}", "source", "exec")]
    for table in tables:
        names.update(
            s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()
        )
        tables += table.get_children()
    return names


def bound_names(node: ast.AST) -> set[str]:
    """Those that a top-level statement binds, or whose items or attributes it sets."""
    if isinstance(node, Definition):
        return {node.name}
    if isinstance(node, Import):
        return {(alias.asname or alias.name).partition(".")[0] for alias in node.names}
    if isinstance(getattr(node, "ctx", None), ast.Store) and not isinstance(node, ast.Tuple):
        while isinstance(node, ast.Attribute | ast.Subscript):
            node = node.value
        return {node.id} if isinstance(node, ast.Name) else set()
    if isinstance(node, ast.comprehension | ast.Lambda):
        return set()
    return set().union(*map(bound_names, ast.iter_child_nodes(node)))


def first_line(node: ast.stmt | ast.Lambda) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])


class ModuleSource:
    def __init__(self, name: str, file: str) -> None:
        self.name = name
        self.lines = linecache.getlines(file)
        if not self.lines:
            raise NoSource(f"the source of {name} is not to be had")
        self.tree = ast.parse("".join(self.lines))

    @classmethod
    def of_module(cls, name: str) -> "ModuleSource":
        return cls(name, getattr(sys.modules.get(name), "__file__", None) or "")

    def text(self, node: ast.stmt) -> str:
        if isinstance(node, Import):
            return ast.unparse(self.absolute(node))
        text = textwrap.dedent("".join(self.lines[first_line(node) - 1 : node.end_lineno])).rstrip()
        # A string or comment further left keeps a nested definition from being dedented.
        return ast.unparse(node) if text[0].isspace() else text

    def absolute(self, node: Import) -> Import:
        if isinstance(node, ast.Import) or node.level == 0:
            return node
        relative = "." * node.level + (node.module or "")
        package = sys.modules[self.name].__package__
        return ast.ImportFrom(importlib.util.resolve_name(relative, package), node.names, 0)

    def needed_for(self, wanted: Iterable[str]) -> list[ast.stmt]:
        """Top-level statements, in their order. An import keeps only the names in use."""
        names = set(wanted)
        statements = [s for s in self.tree.body if not ast.unparse(s).startswith("if __name__")]
        chosen: list[ast.stmt] = []
        while added := [s for s in statements if s not in chosen and bound_names(s) & names]:
            chosen += added
            names.update(*(global_names(self.text(node)) for node in added))
        for node in chosen:
            if isinstance(node, Import):
                node.names = [a for a in node.names if bound_names(ast.Import([a])) & names]
        return sorted(chosen, key=first_line)


def is_literal(value: object) -> bool:
    try:
        return bool(ast.literal_eval(repr(value)) == value)
    except (ValueError, SyntaxError):
        return False


class SubjectSource:
    """A subject as statements and an expression. What it takes from other modules is imported."""

    def __init__(self, subject: Any) -> None:
        self.module: ModuleSource | None = None
        self.imports: list[str] = []
        self.nested: dict[str, str] = {}
        expression = self.expression(subject)
        own = [*self.nested.values(), f"SUBJECT = {expression}"]
        wanted = set().union(*map(global_names, own)) - self.nested.keys()
        needed: list[str] = (
            [self.module.text(s) for s in self.module.needed_for(wanted)] if self.module else []
        )
        self.statements = [*self.imports, *needed, *own]

    def expression(self, value: Any) -> str:
        if is_literal(value):
            return repr(value)
        if isinstance(value, functools.partial):
            self.imports.append("import functools")
            parts = [self.expression(part) for part in (value.func, *value.args)]
            parts += (f"{key}={self.expression(part)}" for key, part in value.keywords.items())
            return f"functools.partial({', '.join(parts)})"
        if inspect.ismodule(value) or type(value).__name__ == "dtype":
            library = getattr(value, "__name__", type(value).__module__)
            self.imports.append(f"import {library}")
            return (
                library if inspect.ismodule(value) else repr(value).replace("dtype", "numpy.dtype")
            )
        # A Triton kernel keeps its function as `fn`.
        defined = inspect.unwrap(getattr(value, "fn", value))
        if not (inspect.isfunction(defined) or inspect.isclass(defined)):
            raise NoSource(
                f"it needs an object of class {type(value).__name__}, which has no source"
            )
        return self.definition(defined)

    def definition(self, defined: Any) -> str:
        name: str = defined.__name__
        is_top_level = defined.__qualname__ == name and name != "<lambda>"
        code = getattr(defined, "__code__", None)
        owner = defined.__module__
        module = ModuleSource(owner, code.co_filename) if code else ModuleSource.of_module(owner)
        # Importing it makes the test follow its fixes.
        if is_top_level and owner != "__main__" and "kvproof" not in "".join(module.lines):
            self.imports.append(f"import {owner}")
            return f"{owner}.{name}"
        self.module = self.module or module
        if self.module.name != owner:
            raise NoSource(f"it has local parts in both {self.module.name} and {owner}")
        if is_top_level or name in self.nested:
            return name
        node = self.find(defined, module)
        if not isinstance(node, ast.Lambda):
            self.nested[name] = ""  # It may use itself.
        self.add_closure(defined)
        if isinstance(node, ast.Lambda):
            return ast.unparse(node)
        del self.nested[name]
        self.nested[name] = module.text(node)
        return name

    def add_closure(self, defined: Any) -> None:
        members = vars(defined).values() if inspect.isclass(defined) else [defined]
        for function in filter(inspect.isfunction, members):
            cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
            for name, cell in cells:
                if name == "__class__" or (text := self.expression(cell.cell_contents)) == name:
                    continue
                if self.nested.setdefault(name, f"{name} = {text}") != f"{name} = {text}":
                    raise NoSource(f"two of its parts are called {name}")

    @staticmethod
    def find(defined: Any, module: ModuleSource) -> Definition | ast.Lambda:
        found: list[Definition | ast.Lambda] = [
            node
            for node in ast.walk(module.tree)
            if isinstance(node, Definition | ast.Lambda)
            and getattr(node, "name", "<lambda>") == defined.__name__
            and (inspect.isclass(defined) or first_line(node) == defined.__code__.co_firstlineno)
        ]
        if len(found) != 1:
            raise NoSource(f"{defined.__qualname__} cannot be told apart in its source file")
        return found[0]
