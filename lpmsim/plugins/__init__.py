"""Users' own code and data: found, copied to workers, imported and given their options.

Each copy of users' code is imported as a subpackage of this one, `copy_<hash>`, and the modules in it
import one another from there. So two plug-ins can each have a `utils.py`, the caller's `sys.path` and
modules stay as they are, and a process that a plug-in starts finds the copy by its name alone.
"""

import atexit
import builtins
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

COPY = f"{__name__}.copy_"
CODE_SUFFIXES = (".py", *EXTENSION_SUFFIXES)
DOT = "-dot-"  # in a module's name, for a full stop in its file's name
NEEDS_INSTALLATION = "needs-its-installation"  # an empty file, in the copy of a package that may read data
_COPIES_VARIABLE = "LPMSIM_PLUGIN_COPIES"


@cache
def scratch_folder() -> Path:
    """A private folder for this process, removed when it exits."""
    folder = Path(tempfile.mkdtemp(prefix="lpmsim-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


@cache
def copies_folder() -> Path:
    """A lasting folder if there is one, so that plug-ins' `njit(cache=True)` works."""
    from lpmsim.machine import cache_folder

    lasting = cache_folder("plug-in-copies")  # rename it with COPY, which Numba's cached code remembers
    return lasting or Path(os.environ.setdefault(_COPIES_VARIABLE, str(scratch_folder())))


def find_module(top: str) -> ModuleSpec | None:
    """Where the caller would import a top-level name from. Nothing is imported."""
    try:
        return importlib.util.find_spec(top)
    except ImportError, ValueError:
        return None


@cache
def _is_copied(folder: Path, top: str) -> bool:
    """Data are not copied, so a module that has some runs from its own place, if that is the same code."""
    if (folder / top / NEEDS_INSTALLATION).exists() and (spec := find_module(top)) and spec.origin:
        home = Path(spec.origin).parents[1 if spec.submodule_search_locations else 0]
        twins = {
            path: home / path.relative_to(folder)
            for path in [*folder.glob(f"{top}.py"), *folder.glob(f"{top}/**/*.py")]
        }
        return not all(
            twin.is_file() and twin.read_bytes() == path.read_bytes() for path, twin in twins.items()
        )
    return any((folder / f"{top}{suffix}").exists() for suffix in ["", *CODE_SUFFIXES])


class Copy:
    """The imports of one copy: a name that it holds means its own module, and any other the usual one."""

    def __init__(self, digest: str) -> None:
        self.package = COPY + digest
        self.folder = copies_folder() / digest

    def name_of(self, module: str) -> str:
        copied = _is_copied(self.folder, module.partition(".")[0])
        return f"{self.package}.{module}" if copied else module

    def builtins(self) -> dict[str, Any]:
        return vars(builtins) | {"__import__": self._import}

    def import_module(self, name: str, package: str | None = None) -> ModuleType:
        return importlib.import_module(name if name.startswith(".") else self.name_of(name), package)

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> ModuleType:
        own = name if level else self.name_of(name)
        if own != name and not self._is_importing_itself(name, globals or {}):
            module = builtins.__import__(own, globals, locals, fromlist)
            if fromlist == []:  # from compiled code, such as `pickle.load`, which then looks in sys.modules
                sys.modules.setdefault(name, sys.modules[own])
            return module if fromlist else sys.modules[self.name_of(name.partition(".")[0])]
        module = builtins.__import__(name, globals, locals, fromlist, level)
        if module is importlib:
            module = ModuleType("importlib")
            vars(module).update(import_module=self.import_module, __getattr__=importlib.__getattribute__)
        return module

    def _is_importing_itself(self, name: str, namespace: dict[str, Any]) -> bool:
        """A plug-in called `random.py` that imports `random` means the library."""
        return namespace.get("__file__") == str(self.folder / f"{name.partition('.')[0]}.py")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        digest = self.name.removeprefix(COPY).partition(".")[0]
        vars(module)["__builtins__"] = Copy(digest).builtins()
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if not name.startswith(COPY):
            return None
        place = copies_folder().joinpath(*name.removeprefix(COPY).split("."))
        for file in (place / "__init__.py", place.with_name(place.name.replace(DOT, ".") + ".py")):
            if file.is_file():
                return importlib.util.spec_from_file_location(name, file, loader=_Loader(name, str(file)))
        if not place.is_dir():
            return None  # Python's own finder looks for a compiled module
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(place)]
        return spec


sys.meta_path.insert(0, _Finder)
