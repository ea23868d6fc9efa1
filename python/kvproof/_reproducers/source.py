"""Copies definitions out of a module that cannot be imported without kvproof."""

import ast
import importlib.util
import linecache
import os
import symtable
import sys
import textwrap
from collections.abc import Iterable, Iterator, Mapping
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


def is_kvproof(module: str) -> bool:
    return module.partition(".")[0] == "kvproof"


class ModuleSource:
    def __init__(self, namespace: Mapping[str, Any], file: str | None = None) -> None:
        self.namespace = namespace
        self.name: str = namespace.get("__name__", "")
        self.file: str = file or namespace.get("__file__") or ""
        self.lines = linecache.getlines(self.file) if not self.file.endswith(".so") else []
        self.tree = ast.parse("".join(self.lines))
        self.statements = [s for s in self.tree.body if not self.is_main_block(s)]

    @staticmethod
    def is_main_block(node: ast.stmt) -> bool:
        return isinstance(node, ast.If) and "__name__" in global_names(ast.unparse(node.test))

    def text(self, node: ast.stmt) -> str:
        text = textwrap.dedent("".join(self.lines[first_line(node) - 1 : node.end_lineno])).rstrip()
        # A string or comment further left keeps a nested definition from being dedented.
        return ast.unparse(node) if text[0].isspace() else text

    def origin(self, node: ast.ImportFrom) -> str:
        relative = "." * node.level + (node.module or "")
        return importlib.util.resolve_name(relative, self.namespace.get("__package__"))

    def imports(self) -> Iterator[str]:
        """The modules that it may import while it loads."""
        for statement in self.statements:
            for node in () if isinstance(statement, Definition) else ast.walk(statement):
                if isinstance(node, ast.Import):
                    yield from (alias.name for alias in node.names)
                elif isinstance(node, ast.ImportFrom):
                    yield self.origin(node)
                    yield from (f"{self.origin(node)}.{alias.name}" for alias in node.names)

    def neighbour(self, name: str) -> "ModuleSource | None":
        """A loaded module of the same folder. The search for uses of kvproof goes no further."""
        file = getattr(sys.modules.get(name), "__file__", None)
        is_near = file and os.path.dirname(file) == os.path.dirname(self.file)
        return ModuleSource(vars(sys.modules[name])) if is_near else None

    def needs_kvproof(self) -> bool:
        seen, modules = {self.name}, [self]
        for module in modules:
            names = set(module.imports()) - seen
            seen |= names
            modules += filter(None, map(self.neighbour, names))
        return any(map(is_kvproof, seen))

    def binds(self, name: str) -> bool:
        return any(name in bound_names(statement) for statement in self.statements)

    def needed_for(self, names: set[str]) -> list[ast.stmt]:
        """Top-level statements, in their order. Adds the names that they read to `names`."""
        chosen: list[ast.stmt] = []
        while added := [s for s in self.statements if s not in chosen and bound_names(s) & names]:
            chosen += added
            names.update(*(global_names(self.text(s)) for s in added if not isinstance(s, Import)))
        return sorted(chosen, key=first_line)


class Copies:
    """Statements from any number of modules, for one namespace."""

    def __init__(self) -> None:
        self.statements: dict[object, str] = {}
        self.owners: dict[str, str] = {}
        self.asked: set[tuple[str, str]] = set()

    def add_line(self, line: str) -> None:
        self.statements[line] = line

    def add_definition(self, module: ModuleSource, node: ast.stmt) -> None:
        for name in bound_names(node):
            if (owner := self.owners.setdefault(name, module.name)) != module.name:
                raise NoSource(f"it needs `{name}` of both {owner} and {module.name}")
        self.statements[module.file, node.lineno] = module.text(node)

    def add(self, module: ModuleSource, wanted: Iterable[str]) -> None:
        """What the module has under these names, and all that this needs."""
        names = {name for name in (*wanted, "*") if (module.file, name) not in self.asked}
        self.asked.update((module.file, name) for name in names)
        for node in module.needed_for(names):
            if not isinstance(node, Import):
                self.add_definition(module, node)
                continue
            aliases = [alias for alias in node.names if bound_names(ast.Import([alias])) & names]
            if isinstance(node, ast.Import):
                self.add_line(ast.unparse(ast.Import(aliases)))
            else:
                self.add_from(module, module.origin(node), aliases)

    def add_from(self, module: ModuleSource, origin: str, aliases: list[ast.alias]) -> None:
        is_ours = is_kvproof(module.name) and is_kvproof(origin)
        other = ModuleSource(vars(sys.modules[origin])) if is_ours else module.neighbour(origin)
        if other is None or not (is_ours or other.needs_kvproof()):
            self.add_line(ast.unparse(ast.ImportFrom(origin, aliases, 0)))
            return
        self.add(other, (alias.name for alias in aliases))
        for alias in aliases:
            if alias.asname:
                self.add_line(f"{alias.asname} = {alias.name}")

    def text(self) -> str:
        statements = list(self.statements.values())
        text = ""
        for before, statement in zip(["", *statements], statements, strict=False):
            are_imports = all(one.startswith(("import ", "from ")) for one in (before, statement))
            text += ("" if not before else "\n" if are_imports else "\n\n\n") + statement
        return text
