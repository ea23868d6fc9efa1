"""Matches inputs to the parameters of a formula, its bounds and its condition, by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from kvproof._spelling import nearest

Functions = Mapping[str, Callable[..., Any]]  # By the role of each, such as "`where`".


def named_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(function).parameters.values()
    return {p.name: p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def takes_all(function: Callable[..., Any]) -> bool:
    return any(p.kind == p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def arguments_of(function: Callable[..., Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that it asks for, and its defaults for the rest."""
    parameters = named_parameters(function)
    defaults = {
        name: one.default
        for name, one in parameters.items()
        if one.default is not one.empty and one.kind != one.POSITIONAL_ONLY
    }
    is_open = takes_all(function)
    return defaults | {name: one for name, one in values.items() if is_open or name in parameters}


def spare_inputs(functions: Functions, inputs: Collection[str]) -> list[str]:
    """Those that no function names. They are legal, since formulas may share their inputs."""
    named = {name for function in functions.values() for name in named_parameters(function)}
    return [name for name in inputs if name not in named]


def misspelling_of(parameter: str, spare: list[str]) -> str | None:
    shortened = (name for name in spare if parameter.startswith(name) and len(name) > 2)
    lengthened = (name for name in spare if name.startswith(f"{parameter}_"))
    return nearest(parameter, spare, 0.8) or next(shortened, None) or next(lengthened, None)


def check_names(subject: str, functions: Functions, inputs: Collection[str]) -> None:
    spare = spare_inputs(functions, inputs)
    for role, function in functions.items():
        for name, parameter in named_parameters(function).items():
            if name in inputs:
                continue
            is_needed = parameter.default is parameter.empty
            if typed := misspelling_of(name, spare) or (is_needed and nearest(name, spare)):
                raise TypeError(
                    f'{subject}: nothing takes the input "{typed}"; '
                    f'did you mean "{name}", which {role} takes?'
                )
            if is_needed:
                given = ", ".join(inputs) or "none"
                raise TypeError(f'{subject}: {role} takes "{name}", but the inputs are: {given}')


def not_covered(functions: Functions, inputs: Collection[str]) -> list[str]:
    """Lines for the report of a proof."""
    lines = []
    for role, function in functions.items():
        if defaults := [name for name in named_parameters(function) if name not in inputs]:
            lines.append(f"only for the default of {', '.join(defaults)} in {role}")
    spare = spare_inputs(functions, inputs)
    if spare and not any(map(takes_all, functions.values())):
        lines.append(f"inputs that nothing takes: {', '.join(spare)}")
    return lines
