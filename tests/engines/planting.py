"""Plants a mistake in an installed Triton kernel, for the length of a test. No file is changed."""

import __future__

import ast
import contextlib
import inspect
import linecache
import sys
import types


@contextlib.contextmanager
def planted(kernel, old, new, *, occurrence=None):
    """Replaces `old` with `new` in the kernel's source, and gives the line of the first change.

    `old` must occur once in the kernel, unless `occurrence` picks one (0 is the first). The kernel
    is a top-level function; it may be a device function that kernels of its own module call. It is
    defined anew, so reach it through its module or a wrapper, not through a name taken earlier.
    """
    function = kernel
    while not isinstance(function, types.FunctionType):
        function = function.fn
    file, scope = function.__code__.co_filename, function.__globals__
    source, line = edited(function, old, new, occurrence)
    # Triton reads source through linecache, which never reloads an entry that has no time.
    entry = (len(source), None, source.splitlines(keepends=True), file)
    with contextlib.ExitStack() as undo:
        undo.callback(linecache.cache.pop, file, None)
        linecache.cache[file] = entry
        for definition in with_callers(ast.parse(source), function.__name__):
            before, defined = scope[definition.name], {}
            code = compile(ast.Module([definition], []), file, "exec", flags=future_flags(function))
            exec(code, scope, defined)
            for holder in holders_of(before, definition.name, scope):
                undo.enter_context(replaced(holder, definition.name, defined[definition.name]))
        yield line


def edited(function, old, new, occurrence):
    """The whole file with the change, and the line where it first differs."""
    if old.count("\n") != new.count("\n") or old == new:
        raise ValueError("the new text must differ from the old, and have as many lines")
    lines, first_line = inspect.getsourcelines(function)
    pieces = "".join(lines).split(old)
    found = len(pieces) - 1
    if found != 1 if occurrence is None else not 0 <= occurrence < found:
        raise ValueError(f"{old!r} occurs {found} times in {function.__name__}")
    cut = (occurrence or 0) + 1
    changed = (old.join(pieces[:cut]) + new + old.join(pieces[cut:])).splitlines(keepends=True)
    whole = list(linecache.getlines(function.__code__.co_filename))
    whole[first_line - 1 : first_line - 1 + len(lines)] = changed
    offset = next(i for i, (a, b) in enumerate(zip(lines, changed, strict=True)) if a != b)
    return "".join(whole), first_line + offset


def with_callers(tree, name):
    """Its definition, and those of the kernels that call it: their hashes cover its old source."""
    kernels = [
        node
        for node in tree.body
        if isinstance(node, ast.FunctionDef)
        and (node.name == name or any("jit" in ast.unparse(d) for d in node.decorator_list))
    ]
    stale, count = {name}, 0
    while count != len(stale):
        count = len(stale)
        stale |= {
            kernel.name
            for kernel in kernels
            if any(isinstance(node, ast.Name) and node.id in stale for node in ast.walk(kernel))
        }
    return [kernel for kernel in kernels if kernel.name in stale]


def future_flags(function):
    return function.__code__.co_flags & __future__.annotations.compiler_flag


def holders_of(kernel, name, scope):
    """The globals of its own module, and of every module that imported it by that name."""
    scopes = [getattr(module, "__dict__", {}) for module in list(sys.modules.values())]
    return [scope, *(other for other in scopes if other is not scope and other.get(name) is kernel)]


@contextlib.contextmanager
def replaced(scope, name, value):
    before, scope[name] = scope[name], value
    try:
        yield
    finally:
        scope[name] = before
