"""Recent Python in plug-ins: in a file, in a module and live."""

import importlib
import sys
from pathlib import Path

import pytest

import lpmsim
from lpmsim.core.declarations import options_of
from lpmsim.plugins.sources import Sources
from tests.engine.studies import rows
from tests.plugins.files import python, write
from tests.plugins.test_live import digest, notebook

HEAD = """
import dataclasses, enum, functools, pathlib, typing
if typing.TYPE_CHECKING:
    from numpy.typing import NDArray
"""
G = "def g(x: NDArray = 0, y: 'free text' = 0, *, k: int = 7, z: NDArray | None = None): return k\n"
# In each, `f()` depends on the number 7, and `f` has an integer option `k`.
CASES = {
    "lazy annotations": G + "f = g",
    "defined later": "def f(*, k: Later = 7): return k\nLater = int",
    "wraps": G + "def d[**P, R](g: typing.Callable[P, R]):\n @functools.wraps(g)\n"
    " def h(*a: P.args, **k: P.kwargs) -> R: return -g(*a, **k)\n return h\nf = d(g)",
    "partial": G + "f = functools.partial(g, 1, z=2)",
    "wrapping object": G + "class A:\n def __init__(self): functools.update_wrapper(self, g)\n"
    " def __call__(self, **k): return g(**k)\nf = A()",
    "object": "class A[T: A]:\n w: NDArray\n def __call__(self, *, k: int = 7) -> T: return k\nf = A[A]()",
    "alias": "type K = int | list[K]\ntype A = NDArray\n"
    "def f(*, k: K = 7, a: A = 0): return typing.cast(A, k)",
    "generic alias": "type M[T] = T | None\nN = typing.NewType('N', int)\ndef f(*, k: M[N] = 7): return N(k)",
    "generic function": "def f[T: int, U: NDArray, *V](x: U = 0, *v: *V, k: T = 7): return k",
    "dataclass": "@dataclasses.dataclass(slots=True)\nclass C[T]:\n a: dataclasses.InitVar[NDArray]\n"
    " _: dataclasses.KW_ONLY\n b: typing.ClassVar[NDArray] = 7\n c: C[T] | None = None\n"
    "def f(*, k: int = 1): return C[int](1).b, len(dataclasses.fields(C))",
    "records": "class P[T](typing.NamedTuple):\n a: T\n b: NDArray = 7\n"
    "class D(typing.TypedDict):\n a: NDArray\n"
    "def f(*, k: int = 1): return D(a=P[int](k).b)",
    "enum": "class E(enum.Enum):\n A = 1, 7\n N = enum.nonmember(2)\n def __init__(self, a, b): self.b = b\n"
    "def f(*, k: int = 1): return E.A.b, E.N",
    "protocol": "class P(typing.Protocol):\n def g(self): ...\nclass Q(P):\n __match_args__ = ('a',)\n"
    " a = 7\ndef f(*, k: int = 1):\n match Q():\n  case Q(a): return a",
    "dispatch": "@functools.singledispatch\ndef g(x): return 0\n@g.register\ndef _(x: int): return 7\n"
    "def f(*, k: int = 1): return g(k)",
    "template": "K = 7\ndef f(*, k: int = 1): return t'{K!r:>{k}} and {k=}'.values",
    "inner import": "def f(*, k: int = 1):\n import my_helper\n return my_helper.g()",
}
if sys.version_info >= (3, 15):
    CASES |= {
        "lazy import": "lazy import my_helper, absent\ndef f(*, k: int = 1): return my_helper.g() or absent",
        "lazy name": "lazy from my_helper import g, K\ndef f(x: NDArray = 0, *, k: K = 1): return g()",
        "lazy library": "lazy import wsgiref.util\ndef f(*, k: int = 7): return k, wsgiref.util.__name__",
        "built-ins": "D, S = frozendict(a=7), sentinel('S')\ndef f(x=S, *, k: int = 1): return x is S, D",
    }


@pytest.mark.parametrize("reference", ["mine.py:f", "mine:f", None])
@pytest.mark.parametrize("case", CASES)
def test_it_runs_with_its_options_and_an_edit_changes_its_fingerprint(case, reference, tmp_path):
    digests = set()
    for number in "78":
        text = HEAD + CASES[case].replace("7", number)
        folder = write(
            tmp_path / number, {"mine.py": text, "my_helper.py": f"K = int\ndef g(): return {number}"}
        )
        sources = Sources(folder)
        with pytest.MonkeyPatch.context() as patch:
            patch.syspath_prepend(folder)
            function = notebook(text)["f"]
            name = reference or sources.adopt(function)
            expected = function()
            assert reference or digest(function) == sources.code_digest(name)
        sys.modules.pop("my_helper", None)
        importlib.invalidate_caches()
        copy = sources.function(name)
        assert copy() == expected
        assert options_of(copy)["k"].check("3", "k") == 3
        assert not any(
            b"Restorer.bytecode" in x for each in sources.bundles.values() for x in each.files.values()
        )
        digests.add(sources.code_digest(name))
    assert len(digests) == 2


def test_fingerprints_are_the_same_in_every_python(tmp_path, monkeypatch):
    text = HEAD + "\n".join(
        CASES[case].replace("def f(", f"def f{number}(")
        for number, case in enumerate(["inner import", "template", "dataclass", "records", "alias"])
    )
    text += "\ndef f(): return f0, f1, f2, f3, f4"
    monkeypatch.syspath_prepend(write(tmp_path, {"mine.py": text, "my_helper.py": "def g(): return 7"}))
    assert Sources(tmp_path).code_digest("mine.py:f") == "317c231ec2761849"
    assert digest(notebook(text)["f"]) == "3064bbf6b2d20d18"


def test_an_options_class_counts_and_what_only_others_use_does_not(tmp_path):
    text = HEAD + "class E(enum.Enum):\n A = 7\ndef f(*, e: 'E'): return e.value\n"
    others = text.replace("NDArray", "ArrayLike") + "type Unused = int"
    found = []
    for each in (text, others, text.replace("7", "8")):
        sources = Sources(write(tmp_path, {"mine.py": each}))
        found.append((sources.code_digest("mine.py:f"), digest(notebook(each)["f"])))
    assert found[0] == found[1] and set(found[0]).isdisjoint(found[2])


def test_a_generic_alias_can_name_a_data_file():
    function = notebook(HEAD + "type M[T] = T | None\ndef f(*, file: M[pathlib.Path]): ...")["f"]
    assert options_of(function)["file"].types == {Path, type(None)}


def test_the_text_of_a_function_from_pythons_own_prompt_is_found(tmp_path):
    lines = "from lpmsim.plugins.fingerprint import source_of\ndef f(): return 7\n"
    lines += "print(source_of(f.__code__).text)"
    assert "def f(): return 7" in python("-c", lines, cwd=tmp_path)


OBJECTS = """
    import dataclasses, enum, multiprocessing, typing
    import lpmsim

    class Sign(enum.Enum):
        PLUS = "+"
        MINUS = "-"

    @dataclasses.dataclass(frozen=True)
    class Level:
        height: float = 1.0

    class Span(typing.NamedTuple):
        low: int
        high: int

    def flat(graph, labels, rng, *, sign: Sign, level: Level, span: Span = Span(0, 0), unused=object()):
        with multiprocessing.Pool(1) as pool:  # by the default start method
            value = pool.apply(height, [level]) + span.high
        return [value if sign is Sign.PLUS else -value] * graph.n

    def height(level):
        return level.height

    def constant(rng, *, sign: Sign = Sign.PLUS, level: Level = Level(), scale=lambda x: 2 * x):
        f = [scale(level.height) if sign is Sign.PLUS else 0.0] * 20
        return lpmsim.Sample(graph=lpmsim.sample_lpm(20).graph, f=f, labels=f)
"""


def test_options_may_be_enums_and_records_and_defaults_any_object(tmp_path):
    file = write(tmp_path, {"mine.py": OBJECTS}) / "mine.py"
    flat = {"name": f"{file}:flat", "sign": ["+", "-"], "level": {"height": 2}, "span": [0, 1]}
    study = {"seeds": 1, "estimators": [flat], "model": f"{file}:constant"}
    first = rows(lpmsim.run_sweep(study, tmp_path / "run", workers=1))
    assert {row["estimator"]: (row["sign"], row["mse"]) for row in first} == {
        "flat[sign=+]": ("+", 1),
        "flat[sign=-]": ("+", 25),
    }
    file.write_text("# Another copy, whose objects have other addresses.\n" + file.read_text())
    assert rows(lpmsim.run_sweep(study, tmp_path / "run", workers=1)) == first
    with pytest.raises(lpmsim.InputError, match=r"flat\.level"):
        lpmsim.run_sweep(study | {"estimators": [flat | {"level": {"heigth": 2}}]}, tmp_path / "other")
