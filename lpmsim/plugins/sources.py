"""Plug-in references and data files. Each is read once; every process then works from that copy."""

import ast
import atexit
import hashlib
import importlib
import importlib.util
import pickle
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from lpmsim.core.errors import InputError, describe_exception, unknown
from lpmsim.machine import cache_folder

MAX_SOURCE_BYTES = 20 * 2**20
MAX_DATA_BYTES = 2**30


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]  # by relative path

    @classmethod
    def of_folder(cls, folder: Path) -> "Bundle":
        paths = [path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
        return cls({path.relative_to(folder).as_posix(): path.read_bytes() for path in paths})

    @classmethod
    def of_data(cls, path: Path) -> "Bundle":
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MAX_DATA_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_DATA_BYTES >> 20} MB for a study's data file")
        return cls({path.name: path.read_bytes()})

    @classmethod
    def of_source(cls, root: Path, entries: list[Path]) -> "Bundle":
        """These source files, and the modules and packages in `root` that they import."""
        files: dict[str, bytes] = {}
        waiting, size = list(entries), 0
        while waiting:
            path = waiting.pop()
            name = path.relative_to(root).as_posix()
            if name in files:
                continue
            size += path.stat().st_size
            if size > MAX_SOURCE_BYTES:
                raise InputError(f"{entries[0]} and its imports pass {MAX_SOURCE_BYTES >> 20} MB of source")
            files[name] = path.read_bytes()
            for module in _imported_modules(files[name]):
                waiting += source_files(root, module)
        return cls(files)

    @cached_property
    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, content in sorted(self.files.items()):
            digest.update(f"{name}:{len(content)}:".encode())
            digest.update(content)
        return digest.hexdigest()[:16]

    def unpack(self, parent: Path) -> Path:
        """Write the files to a folder named by the hash. It appears whole or not at all."""
        folder = parent / self.digest
        if not folder.exists():
            parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=parent) as scratch:
                for name, content in self.files.items():
                    path = Path(scratch, "files", name)
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                try:
                    Path(scratch, "files").rename(folder)
                except OSError:
                    if not folder.exists():  # otherwise another worker was first
                        raise
        return folder


def source_files(root: Path, module: str) -> list[Path]:
    """The files of a top-level module or package in `root`; none if it is not there."""
    if (root / module / "__init__.py").is_file() and module != "lpmsim":
        return sorted((root / module).rglob("*.py"))
    return [path for path in [root / f"{module}.py"] if path.is_file()]


def _imported_modules(source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except SyntaxError:
        return  # importing the file reports it, with its line
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


@cache
def scratch_folder() -> Path:
    """A private folder for this process, removed when it exits."""
    folder = Path(tempfile.mkdtemp(prefix="lpmsim-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def source_cache() -> Path:
    """Plug-ins are imported from a lasting folder, so that their `njit(cache=True)` works."""
    return cache_folder("plug-ins") or scratch_folder()


INSTALLED = "installed-module.txt"


def is_reference(value: object) -> bool:
    """Whether `value` has the form `mine.py:function` or `package.module:function`."""
    return isinstance(value, str) and (":" in value or value.endswith(".py"))


@dataclass
class Sources:
    base: Path  # relative paths start here
    bundles: dict[str, Bundle] = field(default_factory=dict)  # by file or module, as the study names it

    def function(self, reference: str) -> Callable[..., Any]:
        location, _, name = reference.rpartition(":")
        if not location or not name.isidentifier():
            raise InputError(f"{reference!r} names no function: write it as 'file.py:function'")
        bundle = self._code(location)
        if "function.pickle" in bundle.files:
            return pickle.loads(bundle.files["function.pickle"])
        try:
            module = _import(location, bundle)
        except (Exception, SystemExit) as error:
            raise InputError(f"cannot import {location}: {describe_exception(error)}") from error
        if not callable(getattr(module, name, None)):
            functions = [key for key, value in vars(module).items() if callable(value)]
            raise unknown(f"function in {location}", name, functions)
        return getattr(module, name)

    def adopt(self, function: Callable[..., Any]) -> str:
        """Take in a live function, and return the reference by which it is known from now on."""
        import cloudpickle

        name = getattr(function, "__name__", "function").strip("<>")
        bundle = Bundle({"function.pickle": cloudpickle.dumps(function)})
        locations = (f"live-{k}.{name}" for k in range(1, len(self.bundles) + 2))
        location = next(place for place in locations if self.bundles.setdefault(place, bundle) == bundle)
        return f"{location}:{name}"

    def packages(self) -> dict[str, str]:
        """The versions of the installed distributions that the plug-ins import."""
        return {}

    def data_file(self, name: str) -> Path:
        return self._data(name).unpack(scratch_folder()) / Path(name).name

    def code_digest(self, reference: str) -> str:
        return self._code(reference.rpartition(":")[0]).digest

    def data_digest(self, name: str) -> str:
        return self._data(name).digest

    def _data(self, name: str) -> Bundle:
        if name not in self.bundles:
            self.bundles[name] = Bundle.of_data(self.base / Path(name).expanduser())
        return self.bundles[name]

    def _code(self, location: str) -> Bundle:
        if location not in self.bundles:
            read = self._read_file if location.endswith(".py") else self._read_module
            self.bundles[location] = read(location)
        return self.bundles[location]

    def _read_file(self, location: str) -> Bundle:
        path = self.base / Path(location).expanduser()
        if not path.is_file():
            raise InputError(f"plug-in file {path} not found")
        return Bundle.of_source(path.parent, [path])

    def _read_module(self, location: str) -> Bundle:
        top = location.partition(".")[0]
        search = [str(self.base), *(entry for entry in sys.path if not _is_copy(entry))]
        importlib.invalidate_caches()
        spec = PathFinder.find_spec(top, search) or (top and importlib.util.find_spec(top))
        if not spec or not (spec.submodule_search_locations or spec.has_location):
            raise InputError(f"plug-in module {location!r} not found; a file is named as '{location}.py'")
        home = Path(next(iter(spec.submodule_search_locations or [str(spec.origin)])))
        if top == "lpmsim" or home.parent.name in ("site-packages", "dist-packages"):
            # It may hold compiled code and data, so each worker needs it installed too.
            return Bundle({INSTALLED: _installed_source(location)})
        return Bundle.of_source(home.parent, sorted(home.rglob("*.py")) or [home])


def _is_copy(path: str) -> bool:
    return Path(path).is_relative_to(source_cache())


def _installed_source(module: str) -> bytes:
    spec = importlib.util.find_spec(module)
    if spec is None or spec.origin is None:
        raise InputError(f"plug-in module {module!r} is not installed")
    return Path(spec.origin).read_bytes()


def _import(location: str, bundle: Bundle) -> ModuleType:
    if INSTALLED in bundle.files:
        if _installed_source(location) != bundle.files[INSTALLED]:
            raise InputError("the installed version is not the one that the run uses")
        return importlib.import_module(location)
    folder = bundle.unpack(source_cache())
    # A file goes by its hash, so that two files with one name, or one called `random.py`, do no harm.
    entry = Path(location).name if location.endswith(".py") else None
    importable = {Path(name).parts[0].removesuffix(".py") for name in bundle.files if name != entry}
    if importable:
        _import_from(folder, importable)
    if entry is None:
        return importlib.import_module(location)
    name = f"lpmsim_plugin_{bundle.digest}_{Path(entry).stem.replace('.', '_')}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, folder / entry)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _import_from(folder: Path, names: set[str]) -> None:
    """Make these top-level names import from `folder`, even if an earlier version is loaded."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] in names and not str(getattr(module, "__file__", "")).startswith(
            str(folder)
        ):
            del sys.modules[name]
