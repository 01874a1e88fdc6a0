"""Which edits change a Python function's fingerprint."""

from pathlib import Path
from textwrap import dedent

import pytest

from lpmsim.plugins.fingerprint import fingerprint
from lpmsim.plugins.sources import Bundle, Sources
from tests.plugins.files import write

FILES = {
    "mine.py": '''
        """A module."""
        import functools
        import numba
        import numpy as np

        import lpmsim
        import helpers
        from lab import smooth
        from starred import *

        LEVEL = 1
        UNUSED = 2
        TABLE = {}
        TABLE["key"] = 3

        def register(function):
            TABLE[function.__name__] = function
            return function

        def timed(function):
            @functools.wraps(function)
            def inner(*data):
                return function(*data)
            return inner

        @register
        def registered(): return 4

        @numba.njit(cache=True)
        def kernel(x): return x + 5

        class Base:
            def step(self): return 6

        class Used(Base): pass

        class Unused(Base):
            def step(self): return 7

        @lpmsim.estimator(loo=True)
        def mine(graph, labels, rng, *, scale: float = 8.0):
            """Mine."""
            from late import lazy
            other = f"{LEVEL:>{scale}} and {labels!r}"  # a comment
            return kernel(LEVEL), TABLE, Used(), helpers.used(), smooth(), lazy(), star(), other

        @timed
        @lpmsim.estimator(loo=False)
        def other(graph, labels, rng): return UNUSED + helpers.unused() + 9

        fast = numba.njit(other)

        if __name__ == "__main__":
            print(other(10))
    ''',
    "helpers.py": "import random\nrandom.seed(11)\ndef used(): return 12\ndef unused(): return 13",
    "late.py": "def lazy(): return 14",
    "starred.py": "def star(): return 15\ndef dim(): return 16",
    "lab/__init__.py": "from .kernels import smooth\n__version__ = '17'",
    "lab/kernels.py": "from . import core\ndef smooth(): return core.weight\ndef rough(): return 18",
    "lab/core.py": "weight = 19",
}


def digest(old="", new="", files=FILES):
    assert not old or sum(text.count(old) for text in files.values()) == 1
    edited = {name: dedent(text).replace(old, new).encode() for name, text in files.items()}
    return fingerprint(edited, ("mine",), "mine")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("# a comment", "# another\n\n"),
        ('"""Mine."""', ""),
        ('"""A module."""', "# Now a comment."),
        ("return x + 5", "\n    return (x\n+ 0x5)"),
        ('TABLE["key"]', "TABLE['key']"),
        ("import numpy as np", "import scipy.linalg, numpy as np"),
        ("import helpers", "import helpers\ndef added(): return 0"),
        ("UNUSED = 2", "UNUSED = 0"),
        ("loo=False", "loo=True"),
        *[(f"{before}{n}", f"{before}0") for before, n in [("n ", 7), ("+ ", 9), ("(", 10), ("n ", 13)]],
        *[(str(n), "0") for n in (16, 17, 18)],
    ],
)
def test_edits_that_cannot_matter(old, new):
    assert digest(old, new) == digest()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("LEVEL = 1", "LEVEL = 1.0"),
        ("UNUSED = 2", "LEVEL = 2"),
        ("UNUSED = 2", "helpers.used = print"),
        ("UNUSED = 2", "np.seterr(all='raise')"),
        ("import numba", "import jax as numba"),
        ("cache=True", "fastmath=True"),
        ("loo=True", "loo=False"),
        ("!r}", "!s}"),
        *[(f"{before}{n}", f"{before}0") for before, n in [("= ", 3), ("n ", 4), ("+ ", 5), ("n ", 6)]],
        *[(str(n), "0") for n in (8.0, 11, 12, 14, 15, 19)],
    ],
)
def test_edits_that_can(old, new):
    assert digest(old, new) != digest()


@pytest.mark.parametrize(
    "use",
    [
        "globals()[name]()",
        "eval(name)()",
        "getattr(helpers, name)()",
        "helpers.__dict__[name]()",
        "sys.modules[name].unused()",
        "importlib.import_module(name).unused()",
        "[unused() for x in [0]] + [unused for unused in [0]]",
    ],
)
def test_code_that_may_be_looked_up_counts(use):
    source = f"import helpers, importlib, sys\nfrom helpers import unused\ndef mine(name): return {use}"
    files = {"mine.py": source, "helpers.py": "def unused(): return 13"}
    assert digest("13", "0", files) != digest(files=files)


def test_order_counts_only_where_it_matters():
    def of(*lines):
        return digest(files={"mine.py": "\n".join(lines)})

    first, second, mine = "def f(): return 1", "def g(): return 2", "def mine(k=K): return f() + g()"
    assert of("K = 1", first, second, mine) == of(second, "K = 1", mine, first)
    assert of("K = 1", mine, "K = 2") != of("K = 1", "K = 2", mine)


def test_a_class_that_registers_its_subclasses():
    source = "class A:\n def __init_subclass__(c): A.last = c\nclass B(A): x = 13\ndef mine(): return A.last"
    assert digest("13", "0", {"mine.py": source}) != digest(files={"mine.py": source})


def test_a_decorator_that_runs_its_function():
    source = "def now(f): return f()\n@now\ndef setup(): T.append(13)\ndef mine(): return T"
    assert digest("13", "0", {"mine.py": source}) != digest(files={"mine.py": source})


def test_a_file_that_is_run_by_its_path(tmp_path):
    source = f"import runpy\ndef f(): return runpy.run_path({str(tmp_path / 'other.py')!r})"
    write(tmp_path, {"study/mine.py": source})
    digests = {
        Sources(write(tmp_path, {"other.py": f"K = {k}"})).code_digest("study/mine.py:f") for k in (1, 2)
    }
    assert len(digests) == 2


def test_it_is_the_same_under_any_name_line_ending_and_version_of_python(tmp_path):
    windows = {name.replace("mine", "new.name"): dedent(x).replace("\n", "\r\n") for name, x in FILES.items()}
    write(tmp_path / "elsewhere", windows)
    assert Sources(tmp_path).code_digest("elsewhere/new.name.py:mine") == digest() == "c4bc94919801bce1"


def test_a_released_archive_has_the_fingerprint_of_its_original(tmp_path):
    (folder,) = (Path(__file__).parents[1] / "results/format-1/regression/sources").iterdir()
    write(tmp_path, {"mine.py": "# A comment.\n" + (folder / "mine.py").read_text()})
    archived = Sources(folder, {"mine.py": Bundle.of_folder(folder)})
    assert archived.code_digest("mine.py:fussy") == Sources(tmp_path).code_digest("mine.py:fussy")
