"""Which code travels with a plug-in, and how its copy is imported."""

import importlib
import pickle
import shutil
import sys
from importlib.metadata import version

import pytest

import lpmsim
from lpmsim.core.errors import describe_exception
from lpmsim.plugins.sources import INSTALLED, Bundle, Sources
from tests.engine.studies import rows, study
from tests.plugins.files import python, write

MY_LAB = {
    "my_lab/__init__.py": "from my_lab.core import est",
    "my_lab/core.py": "def est(graph, labels, rng): return [1.0] * graph.n",
}


def install(folder, monkeypatch, files, version="1.0", **metadata):
    """As pip would."""
    site = folder / "site-packages"
    shutil.rmtree(site, ignore_errors=True)
    metadata |= {"METADATA": f"Name: my-lab\nVersion: {version}", "RECORD": ",,\n".join(files)}
    write(site, files | {f"my_lab-{version}.dist-info/{name}": text for name, text in metadata.items()})
    monkeypatch.syspath_prepend(site)
    return site


@pytest.fixture(autouse=True)
def forget_modules():
    yield
    for name in [name for name in sys.modules if name.partition(".")[0] in ("my_lab", "utils")]:
        del sys.modules[name]


def test_an_edit_to_an_installed_package_is_refused(tmp_path, monkeypatch):
    site = install(tmp_path, monkeypatch, MY_LAB)
    lpmsim.run_sweep(study(["my_lab:est"], seeds=1), tmp_path / "run", workers=1)
    write(site, {"my_lab/core.py": MY_LAB["my_lab/core.py"].replace("1.0", "2.0")})
    with pytest.raises(lpmsim.InputError, match="--redo"):
        lpmsim.run_sweep(study(["my_lab:est"], seeds=2), tmp_path / "run", workers=1)


@pytest.mark.parametrize("how", ["from a folder", "on the path", "path set by the plug-in"])
def test_own_code_counts_and_travels_wherever_it_is(tmp_path, monkeypatch, how):
    source, home = "import my_lab\ndef f(): return my_lab.est", write(tmp_path / "lib", MY_LAB)
    if how == "from a folder":
        home = install(tmp_path, monkeypatch, MY_LAB, **{"direct_url.json": '{"dir_info": {}}'})
    elif how == "on the path":
        monkeypatch.syspath_prepend(home)
    else:
        monkeypatch.setattr(sys, "path", list(sys.path))
        top = "import pathlib, sys\nROOT = pathlib.Path(__file__).parents[1]\n"
        source = f"{top}sys.path.append(str(ROOT / 'lib'))\n{source}"
    sources = Sources(write(tmp_path / "study", {"mine.py": source}))
    before = sources.code_digest("mine.py:f")
    write(home, {"my_lab/core.py": "est = None"})
    assert Sources(sources.base).code_digest("mine.py:f") != before
    assert sources.function("mine.py:f")().__name__ == "est"


def test_a_librarys_upgrade_shows_in_its_version_alone(tmp_path, monkeypatch):
    write(tmp_path, {"mine.py": "import json, numpy\ndef f():\n    import my_lab, absent"})
    digests = set()
    for release in ("1.0", "2.0"):
        install(tmp_path, monkeypatch, {"my_lab/__init__.py": f"print({release})"}, release)
        sources = Sources(tmp_path)
        sources.function("mine.py:f")
        assert sources.packages() == {"my-lab": release, "numpy": version("numpy")}
        digests.add(sources.code_digest("mine.py:f"))
    assert len(digests) == 1


def test_a_large_library_is_used_where_it_is(tmp_path):
    from sklearn.metrics import median_absolute_error

    sources, reference = Sources(tmp_path), "sklearn.metrics:median_absolute_error"
    assert sources.adopt(median_absolute_error) == reference
    assert sources.function(reference) is median_absolute_error
    assert sources.packages() == {"scikit-learn": version("scikit-learn")}
    released = Sources(tmp_path, {"sklearn.metrics": Bundle({INSTALLED: b"an older version"})})
    assert released.code_digest(reference) == sources.code_digest(reference)


def test_an_installed_package_finds_its_data(tmp_path, monkeypatch):
    source = "from importlib import resources\ndef f(): return (resources.files(__name__) / 'w').read_text()"
    install(tmp_path, monkeypatch, {"my_lab/__init__.py": source, "my_lab/w": "weights"})
    assert Sources(tmp_path).function("my_lab:f")() == "weights"


def test_a_module_on_the_path_finds_the_data_beside_it(tmp_path, monkeypatch):
    source = "import pathlib\nW = pathlib.Path(__file__).with_name('w').read_text()"
    monkeypatch.syspath_prepend(write(tmp_path / "lib", {"my_lab.py": source, "w": "weights"}))
    write(tmp_path, {"mine.py": "import my_lab\ndef f(): return my_lab.W"})
    assert Sources(tmp_path).function("mine.py:f")() == "weights"


@pytest.mark.parametrize(
    "body",
    [
        "import utils; return utils.NAME",
        "from utils import NAME; return NAME",
        "import tools.names; return tools.names.NAME",
        "import tools.names as names; return names.NAME",
        "import importlib; return importlib.import_module('ut' + 'ils').NAME",
        "from importlib import import_module; return import_module('tools.names').NAME",
    ],
)
def test_each_plugin_has_its_own_helpers(tmp_path, body):
    for name in "ab":
        files = {"m.py": f"def f(): {body}", "utils.py": f"NAME = {name!r}"}
        write(tmp_path / name, files | {"tools/names.py": "from utils import NAME"})
    sources = Sources(tmp_path)
    functions = [sources.function(f"{name}/m.py:f") for name in "ab"]
    assert [function() for function in functions] == ["a", "b"]
    assert sources.code_digest("a/m.py:f") != sources.code_digest("b/m.py:f")


def test_the_callers_imports_are_untouched(tmp_path, monkeypatch):
    write(tmp_path, {"mine.py": "import utils\ndef f(): return utils.X", "utils.py": "X = 1"})
    monkeypatch.syspath_prepend(tmp_path)
    utils, path = importlib.import_module("utils"), list(sys.path)
    function = Sources(tmp_path).function("mine.py:f")
    write(tmp_path, {"utils.py": "X = 200"})
    assert (sys.path, sys.modules["utils"], "mine" in sys.modules) == (path, utils, False)
    assert (importlib.reload(utils).X, function(), Sources(tmp_path).function("mine.py:f")()) == (200, 1, 200)


@pytest.mark.parametrize("name", ["random.py", "my-method.v2.py", "méthode.py"])
def test_any_file_name_will_do(tmp_path, name):
    write(tmp_path, {name: "import random\ndef f(): return random.Random(0).randrange(1)"})
    function = Sources(tmp_path).function(f"{name}:f")
    assert function() == 0
    assert pickle.loads(pickle.dumps(function)) is function


def test_an_error_names_the_line_of_a_helper(tmp_path):
    write(tmp_path, {"mine.py": "from utils import f", "utils.py": "\ndef f(): 1 / 0"})
    with pytest.raises(ZeroDivisionError) as caught:
        Sources(tmp_path).function("mine.py:f")()
    assert describe_exception(caught.value).endswith("(utils.py, line 2)")


POOLS = """
    import multiprocessing
    import joblib

    def work(x):
        import utils
        return utils.X * x

    def pooled(graph, labels, rng, *, how: str):
        if how == "joblib":
            return joblib.Parallel(2)(joblib.delayed(work)(1) for _ in range(graph.n))
        with multiprocessing.get_context(how).Pool(1) as pool:
            return pool.map(work, [1] * graph.n)
"""


def test_a_plugins_own_processes_can_import_it(tmp_path):
    write(tmp_path, {"mine.py": POOLS, "utils.py": "X = 100.0"})
    ways = ["spawn", "joblib", *["forkserver"] * (sys.platform != "win32")]
    tables = study([{"name": f"{tmp_path}/mine.py:pooled", "how": ways}], 1, {"name": "lpm", "n": 20})
    found = rows(lpmsim.run_sweep(tables | {"time_limit": 120}, tmp_path / "run", workers=1))
    assert [row["mse"] > 9000 for row in found] == [True] * len(ways)


def test_and_where_no_cache_can_be_written(tmp_path):
    script = "import pathlib, types\nfrom lpmsim.plugins.sources import Sources\n"
    script += "pooled = Sources(pathlib.Path()).function('mine.py:pooled')\n"
    script += "print(pooled(types.SimpleNamespace(n=1), None, None, how='spawn'))"
    write(tmp_path, {"mine.py": POOLS, "utils.py": "X = 7", "file": ""})
    assert python("-c", script, cwd=tmp_path, LPMSIM_CACHE_DIR=str(tmp_path / "file")) == "[7]\n"
