"""Estimators written in R: their files, their fingerprint, and the R process that runs them.

Each Python process has one R process, running `serve.R`, or one for each set of packages that its
plug-ins attach, since igraph's `degree` would mask sna's. A request and its answer pass through files,
and the pipes only say when they are ready, so nothing that R prints can corrupt them.
"""

import atexit
import io
import os
import posixpath
import re
import secrets
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from inspect import Parameter, Signature
from itertools import accumulate, pairwise, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from lpmsim.core.declarations import REQUIRED, estimator
from lpmsim.core.errors import InputError, NotApplicable, unknown
from lpmsim.core.graph import Graph
from lpmsim.plugins.fingerprint import digest_of

SUFFIXES = (".R", ".r")

# What the second parameter is called when it is plainly the task's data.
_DATA_NAMES = {"labels", "label", "y", "response", "outcome", "pairs"}
_READERS = {"source", "sys.source", "sourceCpp", "load", "readRDS", "read.csv", "read.table", "read.delim"}
_LOOKUPS = {
    "get",
    "get0",
    "mget",
    "exists",
    "do.call",
    "match.fun",
    "eval",
    "parse",
    "ls",
    "globalenv",
    ".GlobalEnv",
}
_NOT_OWN_CODE = re.compile(r"(^|/)(renv|sources/[0-9a-f]{16})/")  # libraries, and run folders' archives
_TOKEN = re.compile(
    r"""\#[^\n]* | [rR](?P<quote>["'])(?P<dashes>-*)(?:\(.*?\)|\[.*?\]|\{.*?\})(?P=dashes)(?P=quote)
    | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*' | `(?:\\.|[^`\\])*` | %[^%\n]*% | [\w.]+
    | <<- | ->> | <- | -> | [<>=!:]= | && | \|\| | \|> | :::? | \*\* | \S | \n""",
    re.VERBOSE | re.DOTALL,
)
_OPERATOR = re.compile(r"[-+*/^~?:=<>!&|$@,{]+|%.*%|else|repeat")

_NULL, _LOGICAL, _INTEGER, _DOUBLE, _STRING, _LIST, _SPARSE = range(7)  # as in serve.R
_SENT_FROM_OUTSIDE = {-signal.SIGTERM, -9, -1, 130}  # also SIGKILL, SIGHUP, and R's exit on an interrupt
_ATTEMPTS = 3

# Nothing in R runs while its compiled code does, so a small process waits for our end of a pipe to close.
# It forks so as to be no child of a worker, whose children may be killed with it.
_WATCHDOG = """
import os, shutil, sys
if hasattr(os, "fork") and os.fork():
    sys.exit()
try:
    if sys.stdin.readline() != "ended\\n":
        os.kill(int(sys.argv[1]), 9)
finally:
    shutil.rmtree(sys.argv[2], ignore_errors=True)
"""


class RError(Exception):
    """An error in a user's R code. If R itself ends, the error is a ChildProcessError."""


# The files, and their fingerprint


def files_of(entry: Path, base: Path) -> Iterator[tuple[str, Path]]:
    """The file and those that it reads, each by its name in the bundle."""
    found, waiting = {entry.name: entry}, [entry]
    yield entry.name, entry
    while waiting:
        reader = waiting.pop()
        tokens = _tokens(reader.read_bytes()) if reader.name.endswith(SUFFIXES) else []
        paths = _paths_in(tokens)
        for ending in _endings_of_computed_paths(tokens):
            paths += _candidates(entry.parent, ending, tokens)
        for written in paths:
            places = (folder / os.path.expanduser(written) for folder in (entry.parent, reader.parent, base))
            if not (path := next(filter(os.path.isfile, places), None)):
                continue
            if (name := _name_in_bundle(written)) not in found:
                found[name] = path
                waiting.append(path)
                yield name, path
            elif not found[name].samefile(path):
                raise InputError(
                    f"in {entry.name}, {written!r} names both {found[name]} and {path}: rename one"
                )


def fingerprint(files: Mapping[str, bytes], entry: str, function: str) -> str:
    """Of every statement, less the functions that neither `function` nor a statement can reach."""
    code = {name: _statements(_tokens(text)) for name, text in files.items() if name.endswith(SUFFIXES)}
    unreached = {tuple(statement) for statements in code.values() for statement in statements}
    words = {function}
    while reached := {statement for statement in unreached if _is_reached(statement, words)}:
        words |= {token.strip("\"'`") for statement in reached for token in statement}
        unreached -= reached
    parts: list[str | bytes] = [function]
    for name in sorted(files, key=lambda name: (name != entry, name)):
        kept = [digest_of(statement) for statement in code.get(name, []) if tuple(statement) not in unreached]
        parts += ["" if name == entry else name, *(kept if name in code else [_unix_text(files[name])])]
    return digest_of(parts)


def _unix_text(content: bytes) -> bytes:
    return content if b"\0" in content else content.replace(b"\r\n", b"\n")


def _tokens(source: bytes) -> list[str]:
    text = re.sub(r"\r\n?", "\n", source.decode("utf-8-sig", "surrogateescape"))
    tokens = (match[0] for match in _TOKEN.finditer(text) if match[0][0] != "#")
    return [f'"{token[1:-1]}"' if token[0] == "'" and '"' not in token else token for token in tokens]


def _statements(tokens: list[str]) -> list[list[str]]:
    """The top-level statements. A line break stays, as ";", only where it ends a statement."""
    statements: list[list[str]] = [[]]
    brackets: list[str] = []  # those that are open, with "head" for that of `if (...)` or `function(...)`
    unfinished = True
    for token in tokens:
        current = statements[-1]
        if token in ("\n", ";"):
            if not unfinished and not brackets:
                statements.append([])
            elif not unfinished and brackets[-1] == "{":
                current.append(";")
            unfinished = True
            continue
        if token in ("}", "else") and current[-1:] == [";"]:
            current.pop()
        unfinished = bool(_OPERATOR.fullmatch(token))
        if token in "([{":
            heads = token == "(" and current and current[-1] in ("if", "for", "while", "function", "\\")
            brackets.append("head" if heads else token)
        elif token in ")]}" and brackets:
            unfinished = brackets.pop() == "head"
        current.append(token)
    return [statement for statement in statements if statement]


def _is_reached(statement: tuple[str, ...], words: set[str]) -> bool:
    name = statement[0]
    if statement[1:3] not in (("<-", "function"), ("=", "function")) or not re.fullmatch(r"[\w.]+", name):
        return True
    # `print.fit` is a method, which R calls for the generic `print` or the class "fit".
    halves = {half for dot in re.finditer(r"\.", name) for half in (name[: dot.start()], name[dot.end() :])}
    return not words.isdisjoint({name, *halves, *_LOOKUPS})


def _paths_in(tokens: list[str]) -> list[str]:
    """The strings that name R code, or that are handed to a function which reads a file."""
    return [
        token[1:-1].replace("\\\\", "/")
        for at, token in enumerate(tokens)
        if token[0] == '"' and (token[:-1].endswith(SUFFIXES) or _READERS & set(tokens[max(at - 4, 0) : at]))
    ]


def _endings_of_computed_paths(tokens: list[str]) -> tuple[str, ...]:
    """What is known of the files given to `source` by anything but a string: an ending, or "" for any."""
    endings = []
    for at in (at for at, token in enumerate(tokens) if token in ("source", "sys.source")):
        after = [token for token in tokens[at + 1 : at + 40] if token not in ("\n", "file", "=")]
        if after[:1] == ["("] and not "".join(after[1:2]).startswith('"'):
            depths = accumulate((token == "(") - (token == ")") for token in after)
            inside = after[: len(list(takewhile(bool, depths)))]
            endings.append(next((x[1:-1] for x in reversed(inside) if x[:-1].endswith(SUFFIXES)), ""))
        elif tokens[at - 1] in (",", "=") and any("apply" in x or x == "walk" for x in tokens[:at][-40:]):
            endings.append("")
    return tuple(posixpath.basename(ending) for ending in endings)


def _candidates(folder: Path, ending: str, tokens: list[str]) -> list[str]:
    """The R files with this ending. With none, those in the folders that it names, or else beside it."""
    paths = (path.relative_to(folder).as_posix() for path in sorted(folder.rglob("*.[Rr]")))
    own = [path for path in paths if path.endswith(ending) and not _NOT_OWN_CODE.search(path)]
    strings = {posixpath.normpath(token[1:-1]) for token in tokens if token[0] == '"'}
    named = [
        path
        for path in own
        if ending or not strings.isdisjoint([*path.split("/")[:-1], posixpath.dirname(path)])
    ]
    return named or [path for path in own if "/" not in path]


def _name_in_bundle(written: str) -> str:
    path = posixpath.normpath(written)
    outside = path.startswith(("/", "~", "../")) or ":" in path
    return f"elsewhere/{digest_of([written])[:8]}/{posixpath.basename(path)}" if outside else path


# The function


def function(folder: Path, file: str, name: str) -> Callable[..., Any]:
    """The function `name` in an unpacked bundle, as `f(*data, rng, **options)`."""
    tokens = [token for code in sorted(folder.rglob("*.[Rr]")) for token in _tokens(code.read_bytes())]
    written, attached = _paths_in(tokens), _attached(tokens)
    moved = {
        path: _name_in_bundle(path) for path in written if _name_in_bundle(path).startswith("elsewhere/")
    }
    plugin = {"folder": str(folder), "file": file, "moved": moved, "name": name}
    try:
        described = _ask(plugin | {"do": "describe"}, attached)
    except (RError, ChildProcessError) as error:
        raise InputError(f"cannot load {file}: {error}") from None
    if "functions" in described:
        raise unknown(f"function in {file}", name, np.atleast_1d(described["functions"]).tolist())
    formals = described["formals"] or {}
    signature, names_in_r = _signature(formals)
    slots = list(signature.parameters).index("rng")

    def call(*data: Any, rng: np.random.Generator | None = None, **options: Any) -> Any:
        if data and isinstance(data[-1], np.random.Generator):
            *given, rng = data
            data = tuple(given)
        if len(data) > slots and "..." not in formals:
            raise RError(f"this task hands {name} {len(data)} items of data, and it takes {slots}")
        seed = 0 if rng is None else int(rng.integers(2**31 - 1))
        pairs = len(data) == 2 and isinstance(data[0], Graph) and _is_pairs(data[1])
        request = {
            "do": "call",
            "seed": seed,
            "data": _Items([data[0], data[1] + 1] if pairs else data),
            "options": {
                names_in_r.get(key, key): value
                for key, value in options.items()
                if value is not None or key == "covariates"
            },
        }
        answer = _ask(plugin | request, attached)
        return np.atleast_1d(answer) if pairs and np.isscalar(answer) else answer

    call.__name__ = call.__qualname__ = name
    call.__annotations__ = {key: parameter.annotation for key, parameter in signature.parameters.items()}
    vars(call)["__signature__"] = signature
    return estimator(loo=True)(call) if described["loo"] else call


def versions(files: Mapping[str, bytes]) -> dict[str, str]:
    """Of R, and of the packages that these files name."""
    tokens = [token for name in sorted(files) if name.endswith(SUFFIXES) for token in _tokens(files[name])]
    names = {
        "Matrix",
        *_attached(tokens),
        *(name for name, sign in pairwise(tokens) if sign in ("::", ":::")),
    }
    found = _ask({"do": "versions", "packages": sorted(names)}, _attached(tokens))
    return {name if name == "R" else f"R package {name}": version for name, version in found.items()}


def _attached(tokens: list[str]) -> tuple[str, ...]:
    calls = zip(tokens, tokens[2:], strict=False)
    names = (name.strip('"') for verb, name in calls if verb in ("library", "require"))
    return tuple(dict.fromkeys(name for name in names if name not in ("Matrix", "methods", "stats", "utils")))


def _is_pairs(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.shape[1:] == (2,)


class _Parameter(Parameter):
    """One that may be called `lambda`. Its type is its default's."""

    def __init__(self, name: str, kind: Any, default: Any = REQUIRED) -> None:
        annotation = Any if default in (None, REQUIRED) else type(default)
        super().__init__("unnamed", kind, default=default, annotation=annotation)
        self._name = name


def _signature(formals: dict[str, Any]) -> tuple[Signature, dict[str, str]]:
    """Also R's name for each option. A default of None leaves R to work out its own."""
    before, after, options, names_in_r = [], [], [], {}
    for at, (name, formal) in enumerate(formals.items()):
        default = REQUIRED if formal["required"] else formal["default"]
        if name in ("...", "rng"):
            continue
        if name == "covariates" or (name == "level" and at > 1 and default is REQUIRED):
            after.append(_Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default))
            continue
        plainly_data = at == 0 or (at == 1 and name.lower() in _DATA_NAMES)
        if plainly_data or (at == 1 and default is REQUIRED and name not in ("k", "K")):
            before.append(_Parameter(f"data_{at + 1}", Parameter.POSITIONAL_OR_KEYWORD))
            default = None  # under a task with one item of data, it is an option
        if not plainly_data:
            key = name if name.replace(".", "_") in formals else name.replace(".", "_")
            names_in_r[key] = name
            options.append(_Parameter(key, Parameter.KEYWORD_ONLY, default))
    rng = _Parameter("rng", Parameter.POSITIONAL_OR_KEYWORD)
    return Signature([*before, rng, *after, *options]), names_in_r


# Values, as serve.R reads and writes them


class _Items(list[Any]):
    """A list in R too, whatever it holds."""


def _encoded(value: Any) -> Iterator[Any]:
    """Buffers: a kind, the dimensions, and the contents in column order."""
    if value is None:
        yield struct.pack("<2i", _NULL, 0)
    elif isinstance(value, Graph):
        yield struct.pack("<4i", _SPARSE, 2, value.n, value.n)
        for part in (value.indptr, value.indices, None):
            yield from _encoded(part)
    elif hasattr(value, "tocsc"):
        matrix = value.tocsc().astype(float)
        matrix.sum_duplicates()
        yield struct.pack("<4i", _SPARSE, 2, *matrix.shape)
        for part in (matrix.indptr, matrix.indices, matrix.data):
            yield from _encoded(part)
    elif isinstance(value, (Mapping, _Items)) or (isinstance(value, (list, tuple)) and not _is_array(value)):
        yield struct.pack("<3i", _LIST, 1, len(value))
        yield from _encoded(np.array(list(value), str) if isinstance(value, Mapping) else None)
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _encoded(item)
    else:
        yield from _encoded_array(np.atleast_1d(str(value) if isinstance(value, Path) else value), value)


def _is_array(items: Any) -> bool:
    with suppress(ValueError):
        array = np.array(items)
        return array.dtype.kind in "biuf" or (array.ndim == 1 and all(isinstance(x, str) for x in items))
    return False


def _encoded_array(array: np.ndarray, value: Any) -> Iterator[Any]:
    kind = {"b": _LOGICAL, "i": _INTEGER, "u": _INTEGER, "f": _DOUBLE, "U": _STRING}.get(array.dtype.kind)
    if kind is None:
        raise TypeError(f"a {type(value).__name__} cannot be passed to R")
    if kind == _INTEGER and array.size and not -(2**31) < array.min() <= array.max() < 2**31:
        kind = _DOUBLE
    yield struct.pack(f"<{2 + array.ndim}i", kind, array.ndim, *array.shape)
    if kind == _STRING:
        yield b"".join(text.replace("\0", "").encode() + b"\0" for text in array.ravel("F").tolist())
    else:
        yield array.ravel("F").astype("<f8" if kind == _DOUBLE else "<i4", copy=False).data


def _decoded(stream: io.BufferedReader, whole: bool = False) -> Any:
    """One value. Unless it is wanted `whole`, one number is a scalar and one column is a vector."""

    def read(dtype: str, count: int) -> np.ndarray:
        values = np.empty(count, dtype)
        stream.readinto(values.data)
        return values

    kind, dimensions = read("<i4", 2)
    shape = read("<i4", dimensions).tolist()
    if kind == _NULL:
        return None
    if kind == _LIST:
        names, items = _decoded(stream, whole=True), [_decoded(stream) for _ in range(shape[0])]
        return items if names is None else dict(zip(names.tolist(), items, strict=True))
    size = int(np.prod(shape))
    if kind == _STRING:
        values = np.array([stream.read(length).decode(errors="replace") for length in read("<i4", size)], str)
    else:
        values = read("<f8" if kind == _DOUBLE else "<i4", size)
        values = values.astype({_LOGICAL: bool, _INTEGER: np.int64}.get(int(kind), float), copy=False)
        if kind == _DOUBLE:
            values[np.isnan(values)] = np.nan  # R's NA is a signalling NaN, at which NumPy warns
    if whole:
        return values
    return values.item() if size == 1 else values if size in shape else values.reshape(shape, order="F")


# The process


class _Session:
    def __init__(self) -> None:
        if not (program := _find_rscript()):
            raise InputError("this needs R, and Rscript is not on the PATH: install R and its package Matrix")
        self._folder = Path(tempfile.mkdtemp(prefix="lpmsim-r-"))
        self._ready = secrets.token_hex(8).encode()
        self._watchdog: subprocess.Popen[bytes] | None = None
        self.process = subprocess.Popen(
            [program, "--no-save", "--no-restore", Path(__file__).with_name("serve.R"), self._ready.decode()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"TMPDIR": str(self._folder), "LPMSIM_R_FOLDER": str(self._folder)},
        )
        (self._folder / "request").touch()

    def start(self) -> None:
        try:
            process = self.ask({"do": "start"})
        except RError as error:
            raise InputError(f"R cannot start with its package Matrix: {error}") from None
        command = [sys.executable, "-I", "-S", "-c", _WATCHDOG, str(process), str(self._folder)]
        null = subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=null, stderr=null, start_new_session=True
        )

    def ask(self, request: dict[str, Any]) -> Any:
        assert self.process.stdin and self.process.stdout
        with (self._folder / "request").open("r+b") as stream:  # emptying it first would wait for the disk
            stream.writelines(_encoded(request))
        with suppress(OSError):  # if R has ended, the next read says so
            self.process.stdin.write(b"\n")
            self.process.stdin.flush()
        while self._ready not in (line := self.process.stdout.readline()):
            if not line:
                raise EOFError
            sys.stderr.write(line.decode(errors="replace"))
        sys.stderr.write(line.partition(self._ready)[0].decode(errors="replace"))
        with (self._folder / "answer").open("rb") as stream:
            outcome, value = _decoded(stream)
        if outcome != "value":
            raise NotApplicable(value) if outcome == "not_applicable" else RError(value)
        return value

    def close(self) -> None:
        if self._watchdog:  # on Windows, R is a child of the process that we started
            self._watchdog.communicate(b"running\n" if self.process.poll() is None else b"ended\n")
        with suppress(OSError), self.process:
            self.process.kill()
        shutil.rmtree(self._folder, ignore_errors=True)


# By process too, since a forked child must not talk to its parent's R.
_sessions: dict[tuple[int, tuple[str, ...]], _Session] = {}
_one_at_a_time = threading.Lock()


def _ask(request: dict[str, Any], attached: tuple[str, ...]) -> Any:
    """R's answer. If R is killed from outside the function is not at fault, and a new R is asked."""
    key = os.getpid(), attached
    with _one_at_a_time:
        for _ in range(_ATTEMPTS):
            try:
                if key not in _sessions:
                    _sessions[key] = _Session()
                    _sessions[key].start()
                return _sessions[key].ask(request)
            except RError, NotApplicable, TypeError:
                raise
            except EOFError:
                status = _sessions[key].process.wait()
                _sessions.pop(key).close()
                if status not in _SENT_FROM_OUTSIDE:
                    break
            except BaseException:  # after an interrupt, its answer would be taken for the next one's
                if key in _sessions:
                    _sessions.pop(key).close()
                raise
    raise ChildProcessError(f"R ended with {f'signal {-status}' if status < 0 else f'status {status}'}")


@atexit.register
def close() -> None:
    """End this process's R. It starts again when it is needed."""
    for key in [key for key in _sessions if key[0] == os.getpid()]:
        _sessions.pop(key).close()


def _find_rscript() -> str | None:
    """R's installer for Windows does not put it on the PATH."""
    installed = Path(os.environ["PROGRAMFILES"], "R").glob("R-*/bin/Rscript.exe") if os.name == "nt" else []
    return shutil.which("Rscript") or max(map(str, installed), default=None)
