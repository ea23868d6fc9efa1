"""The Python package of release 0.1.0: names, signatures, and what its checks return and raise."""

import ast
import inspect
import pkgutil
from inspect import Parameter
from pathlib import Path

import pytest
import release_subjects as subjects
from release_support import SURFACE

import kvproof
from kvproof import Failure, Int, Report, Table, Undecided


def parameters_in(text):
    return inspect.signature(eval(f"lambda {text}: None")).parameters


def assert_every_call_still_binds(pinned, now):
    """A default of `...` stands for any."""
    for at, (name, old) in enumerate(pinned.items()):
        if old.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            assert old.kind in {new.kind for new in now.values()}
            continue
        new = now[name]
        assert new.kind in (old.kind, Parameter.POSITIONAL_OR_KEYWORD), name
        assert old.kind == Parameter.KEYWORD_ONLY or list(now).index(name) == at, name
        if old.default is not Parameter.empty:
            assert new.default is not Parameter.empty, name
            assert old.default is ... or old.default == new.default, name
    for name in now.keys() - pinned.keys():
        is_variadic = now[name].kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        assert is_variadic or now[name].default is not Parameter.empty, name


@pytest.mark.parametrize("name", SURFACE["python"])
def test_a_name_keeps_its_signature(name):
    for path in {name, name.replace("kvproof.Model", "kvproof.Manager")}:
        now = inspect.signature(pkgutil.resolve_name(path)).parameters
        assert_every_call_still_binds(parameters_in(SURFACE["python"][name]), now)


@pytest.mark.parametrize("engine", SURFACE["engines"])
def test_an_engines_factory_keeps_its_signature(engine):
    # Importing it would need the engine.
    source = (Path(kvproof.__file__).parent / f"engines/{engine}.py").read_text()
    (factory,) = [one for one in ast.parse(source).body if getattr(one, "name", "") == "factory"]
    for node in ast.walk(factory.args):
        node.annotation = None
    now = parameters_in(ast.unparse(factory.args))
    assert_every_call_still_binds(parameters_in(SURFACE["engines"][engine]), now)


@pytest.mark.parametrize("now", ["b, a=1", "a, *, b=1", "a, b=2", "a, b", "a, b=1, *, c", "a"])
def test_the_comparison_of_signatures_can_fail(now):
    with pytest.raises((AssertionError, KeyError)):
        assert_every_call_still_binds(parameters_in("a, b=1"), parameters_in(now))


@pytest.mark.parametrize("module", SURFACE["__all__"])
def test_a_module_exports_its_names(module):
    assert set(SURFACE["__all__"][module].split()) <= set(pkgutil.resolve_name(module).__all__)


@pytest.mark.parametrize("contract", SURFACE["contracts"])
def test_a_contract_has_its_arguments(contract):
    idle = eval(f"lambda {', '.join(SURFACE['contracts'][contract].split())}: None")
    with pytest.raises(Failure) as caught:
        kvproof.check_kernel(contract, idle, shrink_seconds=0)
    assert caught.value.invariant == "KERNEL-1"


def failure_of(check, *arguments, **options):
    with pytest.raises(Failure) as caught:
        check(*arguments, **options)
    assert isinstance(caught.value, AssertionError)
    assert caught.value.invariant in str(caught.value)
    return caught.value


def assert_is_a_report(report):
    assert isinstance(report, Report)
    assert str(report) == report.text != ""


def test_check_kernel():
    report = kvproof.check_kernel("slot_mapping", subjects.map_slots, cases=20)
    assert_is_a_report(report)
    assert max(report.reached.values()) > 0
    failure = failure_of(kvproof.check_kernel, "slot_mapping", subjects.map_slots_to_page_starts)
    assert failure.invariant == "KERNEL-1"


def test_check_manager():
    report = kvproof.check_manager(subjects.Manager, operations=500)
    assert_is_a_report(report)
    assert max(report.reached.values()) > 0
    failure = failure_of(kvproof.check_manager, subjects.Raises, out="found")
    assert (failure.invariant, Path(failure.file).parent.name) == ("MGR-10", "found")


def test_check_pipeline():
    sizes = {"block_tokens": subjects.BLOCK_TOKENS, "max_model_len": 64, "histories": 5}
    assert_is_a_report(kvproof.check_pipeline(subjects.Wiring, **sizes))
    failure = failure_of(kvproof.check_pipeline, subjects.ReadsTheFirstToken, **sizes)
    assert failure.invariant == "WIRE-2"


def test_check_step():
    step = {"seq_lens": [6], "query_start_loc": [0, 2], "block_table": [[1, 2]], "page_tokens": 4}
    assert_is_a_report(kvproof.check_step(**step, slots=[8, 9]))
    (finding,) = failure_of(kvproof.check_step, **step, slots=[8, 7]).findings
    assert (finding.invariant, finding.request, finding.position) == ("DUMP-3", 0, 5)


def test_prove_formula():
    def slot(table, position):
        return table[position // 4] * 4 + position % 4

    inputs = {"table": Table(2, Int(0, 9)), "position": Int(0, 7)}
    assert_is_a_report(kvproof.prove_formula(slot, inputs, below=40))
    failure = failure_of(kvproof.prove_formula, slot, inputs, below=39)
    assert (failure.invariant, failure.counterexample["position"]) == ("FORMULA-1", 3)
    with pytest.raises(Undecided):
        kvproof.prove_formula(slot, inputs, below=40, where=lambda position: position > 7)
    assert issubclass(Undecided, RuntimeError)


@pytest.mark.parametrize("make", [kvproof.Model, kvproof.Manager])
def test_an_oracle(make):
    cache = make("configs/tiny-full.json")
    assert all([cache.create(0), cache.resume(0), cache.resize(0, 9)])
    assert all([cache.step({0: range(9)}), cache.commit(0, 9)])
    assert cache.probe(range(12)).hit_tokens == 8
    assert cache.resume(5).outcome == "broken precondition"
