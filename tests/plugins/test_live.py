"""Functions from a notebook or a script."""

import importlib
import itertools
import linecache
import pickle
import random
import shutil
import sys
from textwrap import dedent

import numpy as np
import pytest

import lpmsim
from lpmsim.core.declarations import estimator_traits, options_of
from lpmsim.plugins.sources import Bundle, Sources
from tests.engine.studies import command, rows
from tests.plugins.files import python, write

CELLS = itertools.count()


def notebook(*cells, keeps_text=True):
    """The variables after these cells. Like Jupyter, it registers their text with `linecache`."""
    names = {"__name__": "__main__"}
    for cell in map(dedent, cells):
        file = f"<cell-{next(CELLS)}>"
        if keeps_text:
            linecache.cache[file] = len(cell), None, cell.splitlines(keepends=True), file
        exec(compile(cell, file, "exec"), names)
    return names


def copied(function, folder):
    """Its copy, from an archive."""
    sources = Sources(folder)
    reference = sources.adopt(function)
    archive = {name: Bundle.of_folder(bundle.unpack(folder)) for name, bundle in sources.bundles.items()}
    archived = pickle.loads(pickle.dumps(Sources(folder, archive)))
    assert archived.code_digest(reference) == sources.code_digest(reference)
    return archived.function(reference)


def digest(function):
    sources = Sources(None)
    return sources.code_digest(sources.adopt(function))


IMPORTS = """
    import collections, contextlib, dataclasses, enum, functools, typing
    import numba, numpy as np, scipy.special
    import lpmsim
"""
# In each, `f()` depends on the number 7.
KINDS = {
    "global": "K = 7\ndef f(): return scipy.special.expit(K)",
    "array": "W = np.full(5000, 1.0)\nW[2500] = 7\ndef f(): return W.sum()",
    "set": "S = {'a', 'b', 'c' * 7}\ndef f(): return sorted(S)",
    "graph": "G = lpmsim.as_graph(np.ones((7, 7)))\nG.components\ndef f(): return G.edges",
    "default": "K = 7\ndef f(k=K): return k\nK = 0",
    "closure": "def make(k):\n def f(n=2): return k + f(n - 1) if n else 0\n return f\nf = make(7)",
    "lambdas": "g, f = (lambda: 1), (lambda: (lambda: 7)() + g())",
    "partial": "def g(k): return k\nf = functools.partial(g, 7)",
    "recursion": "def g(n): return f(n - 1)\ndef f(n=2): return g(n) if n else 7",
    "decorator": "def d(g):\n @functools.wraps(g)\n def h(): return -g()\n return h\n@d\ndef f(): return 7",
    "cache": "@functools.cache\ndef g(n): return g(n - 1) if n else 7\ndef f(): return g(2)",
    "context": "@contextlib.contextmanager\ndef g(): yield 7\ndef f():\n with g() as k: return k",
    "lookup": "def g(): return K\nK = 7\ndef f(name='g'): return globals()[name]()",
    "object": "class A:\n __k = 7\n def g(self): return self.__k\n"
    "class B(A):\n __slots__ = ('x',)\n @property\n def k(self): return super().g()\n"
    " def __call__(self): return self.k\nf = B()",
    "dataclass": "@dataclasses.dataclass(frozen=True)\nclass C:\n a: int\n b: int = 7\n"
    " c: list = dataclasses.field(default_factory=list)\none = C(1)\n"
    "def f(): return dataclasses.astuple(C(2)), one == C(1)",
    "named tuple": "class P(typing.NamedTuple):\n a: int = 7\n def g(self): return self.a\n"
    "Q = collections.namedtuple('Q', 'x')\nq = Q(1)\ndef f(): return P().g() + q.x",
    "enum": "class E(enum.Enum):\n A = 7\n def g(self): return self.value\ne = E.A\ndef f(): return e.g()",
    "njit": "K = 7\n@numba.njit('f8(i4)')\ndef g(n): return g(n - 1) if n else K / 3\ndef f(): return g(1)",
    "jitable": "@numba.extending.register_jitable\ndef g(): return 7\nf = numba.njit(lambda: g())",
    "vectorize": "@numba.vectorize\ndef g(x): return x * 7\ndef f(): return g(1.0)",
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_gives_the_same_answer_and_its_fingerprint_follows_edits(kind, tmp_path):
    function = notebook(IMPORTS, KINDS[kind])["f"]
    before = digest(function)
    assert copied(function, tmp_path)() == function()
    assert digest(function) == before
    assert digest(notebook(IMPORTS, f"# A comment.\n\n{KINDS[kind]}\nunused = 1")["f"]) == before
    assert digest(notebook(IMPORTS, KINDS[kind].replace("7", "8"))["f"]) != before
    sources = Sources(tmp_path)
    files = sources.bundles[sources.adopt(function)].files
    assert not any(b"Restorer.bytecode" in content for content in files.values())


@pytest.mark.parametrize("keeps_text", [True, False])
def test_comments_docstrings_and_layout_are_no_change(keeps_text, tmp_path):
    def made(text):
        return notebook(text, keeps_text=keeps_text)["f"]

    plain = made("def f(x):\n for i in range(3):\n  if i in {1, 2}: x += 1\n return x")
    dressed = (
        "\ndef f(\n x,\n):\n 'Text.'\n for i in range(3):  # why\n  if i in {1, 2}:\n   x += 1\n return (x)"
    )
    assert digest(plain) == digest(made(dressed)) != digest(made(dressed.replace("+=", "-=")))
    assert copied(plain, tmp_path)(0) == 2


def test_options_and_declarations_are_kept(tmp_path):
    cell = """
        from __future__ import annotations
        from typing import Literal
        import lpmsim
        @lpmsim.estimator(loo=True, memory=lambda size, options: 8 * size.n)
        def f(graph, labels, rng, *, kind: Literal["a", "b"] = "a"): ...
    """
    copy = copied(notebook(cell)["f"], tmp_path)
    assert options_of(copy)["kind"].choices == ["a", "b"]
    assert estimator_traits(copy).loo and estimator_traits(copy).memory(lpmsim.Size(2), {}) == 16


def test_partials_and_objects_have_options_too(tmp_path):
    cell = """
        @lpmsim.estimator(loo=True)
        def f(x, *, fixed, free: "int" = 1): return fixed.sum() + free
        @dataclasses.dataclass
        class Method:
            fixed: int
            def __call__(self, x, *, free: int = 1): return self.fixed + free
        both = functools.partial(f, fixed=np.ones(2)), Method(2)
    """
    copies = [copied(each, tmp_path) for each in notebook(IMPORTS, cell)["both"]]
    for copy in copies:
        assert {name: option.annotation for name, option in options_of(copy).items()} == {"free": int}
        assert copy(None, free=3) == 5
    assert estimator_traits(copies[0]).loo


def test_the_global_generators_stay_global(tmp_path):
    cell = "from numpy.random import normal\nfrom random import random\nfrom scipy.stats import norm\n"
    function = notebook(
        cell + "frozen = norm(1)\ndef f(): return normal(), random(), norm.rvs(), frozen.rvs()"
    )["f"]
    before, answers = digest(function), []
    for each in (function, copied(function, tmp_path)):
        np.random.seed(1)  # noqa: NPY002
        random.seed(1)
        answers.append(each())
    assert answers[0] == answers[1]
    assert digest(function) == before


def test_functions_of_one_name_get_a_reference_each(tmp_path):
    make, sources = notebook("def make(k): return lambda: k")["make"], Sources(tmp_path)
    references = [sources.adopt(make(k)) for k in (1, 2, 1)]
    assert references == ["live-1:lambda", "live-2:lambda", "live-1:lambda"]
    assert [sources.function(reference)() for reference in references] == [1, 2, 1]


def test_a_helper_module_is_taken_as_it_was_imported(tmp_path, monkeypatch):
    helpers = {"my_helpers.py": "K = 1\ndef used(): return K\ndef unused(): return 0", "my_late.py": "K = 10"}
    monkeypatch.syspath_prepend(write(tmp_path, helpers))
    cell = "import my_helpers\ndef f():\n import my_late\n return my_helpers.used() + my_late.K"
    function, module = notebook(cell)["f"], sys.modules.pop("my_helpers")
    before = digest(function)
    module.unused = None
    assert digest(function) == before
    write(tmp_path, {"my_late.py": "K = 20"})
    assert digest(function) != before
    module.K = 2
    write(tmp_path, {"my_helpers.py": "K = 1\ndef used(): return -K"})  # and not reloaded
    importlib.invalidate_caches()
    assert copied(function, tmp_path)() == 22


def test_a_value_that_cannot_travel_is_named():
    function = notebook("import threading\nGATE = threading.Lock()\ndef f(): return GATE")["f"]
    with pytest.raises(lpmsim.InputError, match="f cannot be sent to workers, because of GATE"):
        digest(function)


SCRIPT = """
    import multiprocessing
    import sys
    import numpy as np
    import lpmsim
    from helpers import shrink

    PASSWORD = "not for the archive"
    WEIGHTS = {"a", "b", "c"}, np.arange(3.0)

    def work(x):
        return shrink(x) + WEIGHTS[1][1]

    def est(graph, labels, rng):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            return pool.map(work, rng.normal(size=graph.n))

    def make(k):
        def scaled(graph, labels, rng, *, by: float = 1.0):
            return k * by * rng.normal(size=graph.n)
        return scaled

    if __name__ == "__main__":
        closures = [{"name": make(k), "label": f"k{k}"} for k in (1, 2)]
        model = {"name": "lpm", "n": 30, "f": lambda positions: positions[:, 0]}
        study = {"seeds": 1, "estimators": ["__main__:est", *closures], "model": model}
        lpmsim.run_sweep(study, "../run", workers=1)
"""


def test_a_scripts_run_extends_and_reruns_without_it(tmp_path):
    folder = write(tmp_path / "code", {"script.py": SCRIPT, "helpers.py": "def shrink(x): return x / 2"})
    python("script.py", cwd=folder, PYTHONHASHSEED="1")
    first = rows(tmp_path / "run")
    write(folder, {"script.py": "# Again.\n" + dedent(SCRIPT)})
    python("script.py", cwd=folder, PYTHONHASHSEED="2")
    shutil.rmtree(folder)
    result = command("sweep", tmp_path / "run", "--out", tmp_path / "again", "--workers", 1)
    assert result.returncode == 0, result.stderr
    assert rows(tmp_path / "again") == first
    assert [row["status"] for row in first] == ["ok"] * 3
    archive = b"".join(Bundle.of_folder(tmp_path / "run/sources").files.values())
    assert b"def shrink" in archive and b"not for the archive" not in archive
