"""The Python API can be learnt from help(), and the machinery knows no science."""

import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lpmsim

PUBLIC = [name for name in lpmsim.__all__ if name != "theory"]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_an_example_that_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    value = getattr(lpmsim, name)
    known = {**vars(inspect.getmodule(value)), "lpmsim": lpmsim, "np": np}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    results = [runner.run(test) for test in doctest.DocTestFinder().find(value, name, globs=known)]
    assert sum(result.attempted for result in results)
    assert not sum(result.failed for result in results)


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isfunction(getattr(lpmsim, name))])
def test_a_public_function_explains_its_parameters_and_returns_a_public_type(name):
    function = getattr(lpmsim, name)
    signature = inspect.signature(function)
    for parameter in signature.parameters.keys() - {"function"}:
        assert re.search(rf"\b{parameter}\b", function.__doc__), parameter
    returned = signature.return_annotation
    if inspect.isclass(returned) and returned.__module__.startswith("lpmsim"):
        assert returned.__name__ in PUBLIC


@pytest.mark.parametrize("name", PUBLIC)
def test_signatures_can_be_read_by_other_tools(name):
    value = getattr(lpmsim, name)
    for function in filter(inspect.isfunction, [value, *vars(value).values()]):
        if not function.__name__.startswith("_") or function.__name__ == "__init__":
            assert inspect.signature(function).parameters is not None


def test_the_machinery_names_no_metric_or_estimator():
    for package in ("engine", "analysis", "plugins"):
        for path in (Path(lpmsim.__file__).parent / package).glob("*.*"):
            assert not re.search(r"(?i)(?<![a-z])(mse|gnw)(?![a-z])", path.read_text(encoding="utf-8")), path


def test_the_machinery_loads_no_science():
    script = "import sys, lpmsim.engine.sweep, lpmsim.analysis.report; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not re.findall(r"lpmsim\.(?:tasks|models|theory|smoothing|geometry|files)\S*", loaded)
