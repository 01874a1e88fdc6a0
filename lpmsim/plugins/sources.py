"""Plug-in references and data files. Each is read once; every process then works from that copy.

Code is either the user's own, which is copied and fingerprinted, or a library's, of which only the
version is recorded. `is_library` draws the line.
"""

import ast
import hashlib
import importlib
import importlib.util
import inspect
import json
import os
import re
import sys
import sysconfig
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any

from lpmsim.core.declarations import annotations_of, signature_of
from lpmsim.core.errors import InputError, describe_exception, unknown
from lpmsim.plugins import (
    CODE_SUFFIXES,
    COPY,
    DOT,
    NEEDS_INSTALLATION,
    Copy,
    copies_folder,
    find_module,
    live,
    r,
    scratch_folder,
)
from lpmsim.plugins.fingerprint import (
    digest_of,
    dotted,
    fingerprint,
    fingerprint_of_all,
    imports_in,
    looks_up_names,
    module_of,
    parsed,
    statements_on_import,
)

MAX_SOURCE_BYTES = 20 * 2**20
MAX_DATA_BYTES = 2**30
SMALL_PACKAGE_BYTES = 2 * 2**20

# The only file in the bundle of a module that runs where it is installed.
LIBRARY = "library.txt"  # its name
INSTALLED = "installed-module.txt"  # its source, in run folders of format 1

_NOT_DATA = (".py", ".pyc", ".pyi", ".typed", ".md", ".rst", ".nbc", ".nbi")
# What Python, editors and file managers leave in a folder that they have seen or copied.
_LITTER = re.compile(r"(^|/)(\._|(__pycache__|\.ipynb_checkpoints)/|(\.DS_Store|Thumbs\.db|desktop\.ini)$)")


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]  # by relative path

    @classmethod
    def of_folder(cls, folder: Path) -> Bundle:
        paths = [path for path in folder.rglob("*") if path.is_file()]
        names = {path.relative_to(folder).as_posix(): path for path in paths}
        return cls({name: path.read_bytes() for name, path in names.items() if not _LITTER.search(name)})

    @classmethod
    def of_data(cls, path: Path) -> Bundle:
        if not path.is_file():
            raise InputError(f"{path}: no such file")
        if path.stat().st_size > MAX_DATA_BYTES:
            raise InputError(f"{path} is over the limit of {MAX_DATA_BYTES >> 20} MB for a study's data file")
        return cls({path.name: path.read_bytes()})

    @classmethod
    def of_code(cls, paths: Iterable[tuple[str, Path | None]]) -> Bundle:
        """From each file's name in the bundle and its place, or None for an empty one."""
        files, size = {}, 0
        for name, path in paths:
            size += path.stat().st_size if path else 0
            if size > MAX_SOURCE_BYTES:
                raise InputError(f"with {path}, a plug-in's files pass {MAX_SOURCE_BYTES >> 20} MB")
            try:
                files[name] = path.read_bytes() if path else b""
            except OSError as error:
                raise InputError(f"cannot read {path}: {error.strerror}") from None
        return cls(files)

    @cached_property
    def digest(self) -> str:
        """Of its exact bytes. It names the bundle's folder; `Sources.code_digest` says what has changed."""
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


def is_reference(value: object) -> bool:
    """Whether `value` has the form `mine.py:function`, `rival.R:function` or `package.module:function`."""
    return isinstance(value, str) and (":" in value or _is_file(value))


def _is_file(location: str) -> bool:
    return location.endswith((".py", *r.SUFFIXES))


@dataclass
class Sources:
    base: Path  # relative paths start here
    # By file or module, as the study names it. A live function has a bundle to itself, by its reference.
    bundles: dict[str, Bundle] = field(default_factory=dict)
    _digests: dict[str, str] = field(default_factory=dict, init=False, repr=False, compare=False)
    _loaded: set[str] = field(default_factory=set, init=False, repr=False, compare=False)

    def function(self, reference: str) -> Callable[..., Any]:
        location, name, bundle = self._code(reference)
        self._loaded.add(reference)
        if location.endswith(r.SUFFIXES):
            return r.function(bundle.unpack(copies_folder()), Path(location).name, name)
        try:
            module = _import(location, bundle)
            found = module.function if live.FINGERPRINT in bundle.files else getattr(module, name, None)
        except (Exception, SystemExit) as error:
            what = reference if live.FINGERPRINT in bundle.files else location
            raise InputError(f"cannot import {what}: {describe_exception(error)}") from error
        return as_function(found, name) if callable(found) else _no_such_function(location, name, module)

    def adopt(self, function: Callable[..., Any]) -> str:
        """Take in a live function as it is now, and return the reference by which it is known."""
        if place := live.place_in_library(function, _is_loaded_library):
            return ":".join(place)
        bundle, name, number = self._captured(function), live.name_of(function), 1
        while True:
            reference = f"live-{number}:{name}"
            if _live_digest(self.bundles.setdefault(reference, bundle)) == _live_digest(bundle):
                return reference
            number += 1

    def code_digest(self, reference: str) -> str:
        """The function's fingerprint: it changes when the code that the function can run does."""
        if reference not in self._digests:
            self._digests[reference] = self._fingerprint(*self._code(reference))
        return self._digests[reference]

    def packages(self) -> dict[str, str]:
        """The versions of the installed packages that the loaded plug-ins import, and of R."""
        versions: dict[str, str] = {}
        imported: set[str] = set()
        for location, _, bundle in {code[2].digest: code for code in map(self._code, self._loaded)}.values():
            if location.endswith(r.SUFFIXES):
                versions |= r.versions(bundle.files)
            elif not location.endswith(".py"):
                imported |= {location.partition(".")[0], *live.libraries(bundle.files)}
            for name, source in bundle.files.items():
                if name.endswith(".py") and not live.is_part(name) and (tree := parsed(source)):
                    imported |= _imported(tree, name)
        r.close()  # a sweep's driver has no more use for it
        for top in filter(str.isidentifier, imported - {"lpmsim"}):
            versions |= _versions(top)
        return dict(sorted(versions.items()))

    def data_file(self, name: str) -> Path:
        return self._data(name).unpack(scratch_folder()) / Path(name).name

    def data_digest(self, name: str) -> str:
        return self._data(name).digest

    def _data(self, name: str) -> Bundle:
        if name not in self.bundles:
            self.bundles[name] = Bundle.of_data(self.base / Path(name).expanduser())
        return self.bundles[name]

    def _code(self, reference: str) -> tuple[str, str, Bundle]:
        location, _, name = reference.rpartition(":")
        if not location or not (name.isidentifier() or (name and location.endswith(r.SUFFIXES))):
            example = "file.R" if reference.endswith(r.SUFFIXES) else "file.py"
            raise InputError(f"{reference!r} names no function: write it as '{example}:function'")
        if reference not in self.bundles and location not in self.bundles:
            module = sys.modules.get(location)
            if _is_file(location):
                self.bundles[location] = self._read_file(location)
            elif module and (location == "__main__" or not module.__spec__):
                found = getattr(module, name, None)
                function = found if callable(found) else _no_such_function(location, name, module)
                self.bundles[reference] = self._captured(function)
            else:
                self.bundles[location] = self._read_module(location)
        return location, name, self.bundles.get(reference) or self.bundles[location]

    def _read_file(self, location: str) -> Bundle:
        path = self.base / Path(location).expanduser()
        if not path.is_file():
            raise InputError(f"plug-in file {path} not found")
        if location.endswith(r.SUFFIXES):
            return Bundle.of_code(r.files_of(path, self.base))
        return Bundle.of_code(_with_imports({path.name: path}, path.parent))

    def _read_module(self, location: str) -> Bundle:
        top = location.partition(".")[0]
        importlib.invalidate_caches()
        spec, nearby = _find(top, [self.base]) if top.isidentifier() else (None, False)
        if not spec:
            raise InputError(f"plug-in module {location!r} not found; a file is named as '{location}.py'")
        if top == "lpmsim" or (not nearby and is_library(top, _homes(spec), named=True)):
            return Bundle({LIBRARY: location.encode()})
        folder = _homes(spec)[0].parent if nearby else None
        return Bundle.of_code(_with_imports(_files_of(top, spec, folder), folder))

    def _captured(self, function: Callable[..., Any]) -> Bundle:
        files, imported = live.capture(function, _is_loaded_library)
        if sum(map(len, files.values())) > MAX_DATA_BYTES:
            raise InputError(f"the values that {live.name_of(function)} uses pass {MAX_DATA_BYTES >> 20} MB")
        return Bundle(Bundle.of_code(_with_imports({}, None, imported)).files | files)

    def _fingerprint(self, location: str, name: str, bundle: Bundle) -> str:
        if live.FINGERPRINT in bundle.files:
            return _live_digest(bundle)
        if location.endswith(r.SUFFIXES):
            return r.fingerprint(bundle.files, Path(location).name, name)
        if location.endswith(".py"):
            return fingerprint(bundle.files, module_of(Path(location).name), name)
        files, top = bundle.files, location.partition(".")[0]
        spec = find_module(top) if INSTALLED in files else None
        if spec and not is_library(top, _homes(spec), named=True):
            files = {location.replace(".", "/") + ".py": files[INSTALLED]}  # all that is known of it
        if INSTALLED in files or LIBRARY in files:
            return digest_of([location, name])
        return fingerprint(files, tuple(location.split(".")), name)


def _live_digest(bundle: Bundle) -> str:
    imported = {name: content for name, content in bundle.files.items() if not live.is_part(name)}
    return digest_of([bundle.files[live.FINGERPRINT].strip(), fingerprint_of_all(imported)])


def _no_such_function(location: str, name: str, module: ModuleType) -> Any:
    functions = [key for key, value in vars(module).items() if callable(value)]
    raise unknown(f"function in {location}", name, functions)


def as_function(found: Any, name: str) -> Callable[..., Any]:
    """A partial or a callable object as a plain function, whose options and declarations can be read."""
    inner = found.func if isinstance(found, partial) else found
    if inner is found and (hasattr(found, "__wrapped__") or not inspect.isfunction(type(found).__call__)):
        return found

    def function(*arguments: Any, **options: Any) -> Any:
        return found(*arguments, **options)

    signature, fixed = signature_of(found), found.keywords if inner is not found else {}
    kept = [each for each in signature.parameters.values() if each.name not in fixed]
    function.__name__ = name
    written = inspect.unwrap(inner) if inspect.isroutine(inspect.unwrap(inner)) else type(inner).__call__
    function.__annotations__ = annotations_of(written)
    traits = getattr(found, "lpmsim_traits", None) or getattr(inner, "lpmsim_traits", None)
    vars(function).update(__signature__=signature.replace(parameters=kept), lpmsim_traits=traits)
    return function


def _import(location: str, bundle: Bundle) -> ModuleType:
    if LIBRARY in bundle.files or INSTALLED in bundle.files:
        module = importlib.import_module(location)
        if INSTALLED in bundle.files and Path(str(module.__file__)).read_bytes() != bundle.files[INSTALLED]:
            raise InputError("the installed version is not the one that the run uses")
        return module
    copy = Copy(bundle.unpack(copies_folder()).name)
    if live.FINGERPRINT in bundle.files:
        return importlib.import_module(copy.package)
    if location.endswith(".py"):
        return importlib.import_module(f"{copy.package}.{Path(location).stem.replace('.', DOT)}")
    return copy.import_module(location)


# Finding the user's own modules


def _with_imports(
    start: dict[str, Path | None], folder: Path | None, imported: Iterable[str] = ()
) -> Iterator[tuple[str, Path | None]]:
    """These files and the user's own modules that they import, looked for first in `folder`."""
    nearby = [folder] if folder else []
    seen = {name.partition("/")[0].removesuffix(".py") for name in start} | {"lpmsim", "__main__"}
    waiting, tops, scripts = list(start.items()), set(imported), set(start.values())
    while waiting or tops:
        for top in sorted(tops - seen):
            spec, is_nearby = _find(top, nearby)
            if spec and (is_nearby or not is_library(top, _homes(spec))):
                waiting += _files_of(top, spec, folder).items()
        seen, tops = seen | tops, set()
        if waiting:
            name, path = waiting.pop()
            yield name, path
            if path and name.endswith(".py") and (tree := parsed(path.read_bytes())):
                nearby += _added_to_path(tree, path)
                tops = _imported(tree, name)
                for script in _run_by_path(tree, path) - scripts:
                    scripts.add(script)
                    prefix = "" if script.parent == folder else "by-path/"
                    waiting.append((prefix + script.name, script))
                if "*" in tops and folder and path.parent == folder:
                    tops |= {sibling.stem for sibling in folder.glob("*.py")}
                tops = set(filter(str.isidentifier, tops))


def _imported(tree: ast.Module, name: str) -> set[str]:
    """The top-level modules that a file imports, and "*" if it works out a name as it runs."""
    tops = {path[0] for _, _, path in imports_in(tree, tuple(name.split("/")[:-1])) if path}
    for node in ast.walk(tree):
        if isinstance(node, ast.Call) and dotted(node.func)[-1:] in (("import_module",), ("__import__",)):
            first = node.args[0] if node.args else None
            if isinstance(first, ast.JoinedStr) and first.values and "." in ast.unparse(first.values[0]):
                first = first.values[0]  # as in f"my_lab.{name}"
            tops.add(str(first.value).partition(".")[0] if isinstance(first, ast.Constant) else "*")
    return tops


def _run_by_path(tree: ast.Module, file: Path) -> set[Path]:
    """The Python files that it may hand to `exec` or `runpy`."""
    texts = (str(node.value) for node in ast.walk(tree) if isinstance(node, ast.Constant))
    named = (start / text for text in texts if text.endswith(".py") for start in (file.parent, Path.cwd()))
    return set(filter(os.path.isfile, named)) if looks_up_names(tree) else set()


def _added_to_path(tree: ast.Module, file: Path) -> list[Path]:
    """The folders that a file puts on `sys.path`, found by running only what can spell a path."""
    statements = list(statements_on_import(tree.body))
    changes = [node for node in statements if any(dotted(x) == ("sys", "path") for x in ast.walk(node))]
    if not changes:
        return []
    namespace, callers, sys.path = {"__file__": str(file.absolute())}, sys.path, []
    try:
        for node in statements[: statements.index(changes[-1]) + 1]:
            imports = {path[0] for _, _, path in imports_in(node) if path}
            helps = imports or node in changes or isinstance(node, ast.Assign)
            if helps and imports <= {"os", "sys", "pathlib"}:
                with suppress(Exception):
                    exec(ast.unparse(node), namespace)
        # A relative one is meant from where the file is run, which is often its own folder.
        return [start / entry for entry in sys.path for start in (Path.cwd(), file.parent)]
    finally:
        sys.path = callers


def _find(top: str, folders: list[Path]) -> tuple[ModuleSpec | None, bool]:
    """A module, and whether it is in one of `folders`. As in Python, a bare folder is the last resort."""
    folders = [folder for folder in folders if not _is_installed(folder)]
    for folder in folders:
        sys.path_importer_cache.pop(str(folder), None)  # its listing may be older than the module
    near, far = PathFinder.find_spec(top, list(map(str, folders))), find_module(top)
    if near and (near.origin or not far or not (far.origin or is_library(top, _homes(far)))):
        return near, True
    return far, False


def _homes(spec: ModuleSpec) -> list[Path]:
    """A module's file, or a package's folders. There is none for a built-in module."""
    file = [str(spec.origin)] if spec.has_location else []
    return list(map(Path, spec.submodule_search_locations or file))


def _files_of(top: str, spec: ModuleSpec, folder: Path | None) -> dict[str, Path | None]:
    """A module's code. One that is not in the plug-in's `folder` may rely on files that lie near it."""
    found: dict[str, Path] = {}
    for home in reversed(_homes(spec)):
        paths = {path.relative_to(home.parent).as_posix(): path for path in [home, *home.rglob("*")]}
        found |= {name: path for name, path in paths.items() if "/." not in name and path.is_file()}
    code = {name: path for name, path in found.items() if name.endswith(CODE_SUFFIXES)}
    if _homes(spec)[0].parent != folder and (
        any(not name.endswith(_NOT_DATA) for name in found)
        or any(b"__file__" in path.read_bytes() for path in code.values())
    ):
        return {**code, f"{top}/{NEEDS_INSTALLATION}": None}
    return {**code}


# Libraries


def is_library(top: str, homes: list[Path], named: bool = False) -> bool:
    """Whether a top-level module is Python's, lpmsim, installed from a package index, or too large to copy.

    A small package that the study has `named` is the method under test, wherever it came from.
    """
    if top == "lpmsim" or not homes:
        return True
    parent = homes[0].parent
    if top in sys.stdlib_module_names and (
        parent.name in ("lib-dynload", "DLLs")
        or parent.resolve() == Path(sysconfig.get_path("stdlib")).resolve()
    ):
        return True
    published = any(map(_is_from_an_index, _distributions(top, parent)))
    if published and not named:
        return True
    paths = (path for home in homes for path in [home, *home.rglob("*")] if path.name.endswith(CODE_SUFFIXES))
    limit = SMALL_PACKAGE_BYTES if published else MAX_SOURCE_BYTES
    return any(size > limit for size in accumulate(path.stat().st_size for path in paths if path.is_file()))


def _is_loaded_library(name: str) -> bool:
    """Whether a module of the caller's is a library's."""
    top = name.partition(".")[0]
    module = sys.modules.get(top)
    if name.startswith(COPY) or top in ("__main__", "__mp_main__") or module is None:
        return False
    if str(getattr(sys.modules.get(name), "__file__", "")).endswith(CODE_SUFFIXES[1:]):
        return True  # a compiled module can only be imported
    spec = getattr(module, "__spec__", None)
    return bool(spec and (spec.origin or _homes(spec)) and is_library(top, _homes(spec)))


def _is_installed(folder: Path) -> bool:
    return folder.name in ("site-packages", "dist-packages")


def _is_from_an_index(distribution: metadata.Distribution) -> bool:
    """Installers note the address of any other source, and conda that of its own builds too."""
    if "conda" in (distribution.read_text("INSTALLER") or ""):
        return True
    return not json.loads(distribution.read_text("direct_url.json") or "{}")


def _distributions(top: str, folder: Path) -> list[metadata.Distribution]:
    """Those in `folder` that installed a top-level module there."""
    return _providers(folder, folder.stat().st_mtime_ns).get(top, []) if folder.is_dir() else []


@cache
def _providers(folder: Path, last_changed: int) -> dict[str, list[metadata.Distribution]]:
    """Many times quicker than `metadata.packages_distributions`, which makes a path of every file."""
    providers: dict[str, list[metadata.Distribution]] = {}
    for distribution in metadata.distributions(path=[str(folder)]):
        listing = distribution.read_text("RECORD")
        if listing is None and _is_installed(folder):  # elsewhere it is a checkout's egg-info
            listing = distribution.read_text("top_level.txt") or distribution.name.replace("-", "_").lower()
        starts = {line.partition("/")[0] for line in (listing or "").splitlines()}
        for top in {start.partition(".")[0] for start in starts}:
            providers.setdefault(top, []).append(distribution)
    return providers


def _versions(top: str) -> dict[str, str]:
    spec = find_module(top)
    if not spec or top in sys.stdlib_module_names:
        return {}
    found = [each for home in _homes(spec) for each in _distributions(top, home.parent)]
    return {each.name: each.version for each in found or metadata.distributions(name=top)}
