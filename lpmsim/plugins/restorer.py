"""A live function, rebuilt from its copy.

Run folders keep these pickles, which name this module and the methods of `Restorer`: keep their signatures.
"""

import collections
import dataclasses
import functools
import importlib
import itertools
import marshal
import pickle
import sys
import types
import typing
from collections.abc import Callable
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba

from lpmsim.core.errors import InputError
from lpmsim.plugins import COPY, Copy
from lpmsim.plugins.fingerprint import compiled_function

FOLDER = "live-function"
PICKLE = f"{FOLDER}/values.pickle"
PYTHON = "{}.{}".format(*sys.version_info)


def restore(package: str) -> Any:
    """Called as the copy is imported."""
    copy = Copy(package.removeprefix(COPY))
    with (copy.folder / PICKLE).open("rb") as stream:
        restorer = Restorer(stream, copy)
        function, _submodules = restorer.load(), restorer.load()
    for jitted, signatures in restorer.uncompiled.items():  # now that all their globals are there
        for signature in signatures:
            jitted.compile(signature)
        jitted.disable_compile()
    return function


class Restorer(pickle.Unpickler):
    def __init__(self, stream: typing.BinaryIO, copy: Copy) -> None:
        super().__init__(stream)
        self.uncompiled: dict[Any, list[Any]] = {}
        self._copy = copy
        self._homes = itertools.count()

    def find_class(self, module: str, name: str) -> Any:
        if module == __name__:
            return getattr(self, name.removeprefix("Restorer."))
        return super().find_class(module, name)

    def module(self, name: str, package: str = "") -> ModuleType:
        name = f"{self._copy.package}.live-{name}"
        if name not in sys.modules:
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__package__ = f"{self._copy.package}.{package}".rstrip(".")
            vars(sys.modules[name])["__builtins__"] = self._copy.builtins()
        return sys.modules[name]

    def library(self, module: str, name: str) -> Any:
        return getattr(importlib.import_module(module), name)

    def code(self, file: str, flags: int, place: tuple[int, int]) -> CodeType:
        path = self._copy.folder / file
        return compiled_function(path.read_text("utf-8"), str(path), flags, place)

    def bytecode(self, python: str, content: bytes) -> CodeType:
        if python != PYTHON:
            raise InputError(f"its source text was not to be found, so it runs only in Python {python}")
        return marshal.loads(content)

    def cell(self) -> types.CellType:
        return types.CellType()

    def function(self, code: CodeType, module: ModuleType, name: str, cells: Any) -> FunctionType:
        return self._importable(FunctionType(code, vars(module), name, None, cells), name)

    def wrapper(self, decorator: Callable[..., Any], arguments: Any, options: Any, function: Any) -> Any:
        return self._importable(decorator(*arguments, **options)(function), function.__name__)

    def jitted(self, function: FunctionType, options: dict[str, Any], signatures: list[Any]) -> Any:
        function.__module__ = function.__globals__["__name__"]
        options["cache"] &= Path(function.__code__.co_filename).is_relative_to(self._copy.folder)
        jitted = numba.jit(**options)(function)
        if signatures:
            self.uncompiled[jitted] = signatures
        return jitted

    def new_class(self, kind: type, name: str, bases: Any, body: dict[str, Any]) -> type:
        made = types.new_class(name, bases, {"metaclass": kind}, lambda namespace: namespace.update(body))
        made = self._importable(made, name)
        made.__firstlineno__, made.__static_attributes__ = 1, ()  # as a class statement would, for `jitclass`
        return made

    def named_tuple(self, name: str, fields: list[str], defaults: list[Any]) -> type:
        return self._importable(collections.namedtuple(name, fields, defaults=defaults), name)

    def typed_dict(self, name: str, annotations: dict[str, Any]) -> type:
        return self._importable(vars(typing)["TypedDict"](name, annotations, total=False), name)

    def alias(self, name: str, home: ModuleType) -> typing.TypeAliasType:
        """Only the statement makes an alias whose value can be set later, and so can refer to it."""
        exec(f"type {name} = {name}_value", vars(home))
        return getattr(home, name)

    def dispatcher(self, default: FunctionType, others: list[tuple[type, Any]]) -> Any:
        function = functools.singledispatch(default)
        for kind, implementation in others:
            function.register(kind, implementation)
        return self._importable(function, default.__name__)

    def fill(self, target: Any, state: tuple[dict[str, Any], list[Any]]) -> None:
        """Values are set after their owner is made, since they may refer back to it."""
        attributes, variables = state
        for name, value in attributes.items():
            setattr(target, name, value)
        for module, name, value in variables:
            setattr(module, name, value)

    def fill_overloaded(self, target: FunctionType, state: tuple[Any, Any, list[Any]]) -> None:
        self.fill(target, state[:2])
        for implementation, options in state[2]:
            numba.extending.overload(target, options, strict=False)(implementation)

    def fill_dataclass(self, target: type, state: tuple[dict[str, Any], Any, Any]) -> None:
        attributes, fields, options = state
        self.fill(target, (attributes | {name: dataclasses.field(**each) for name, each in fields}, []))
        dataclasses.dataclass(**options)(target)

    def _importable(self, value: Any, name: str) -> Any:
        """Give it a module of its own, so that a plug-in can pickle it for a process pool."""
        home = self.module(f"home-{next(self._homes)}")
        value.__module__, value.__qualname__ = home.__name__, name
        setattr(home, name, value)
        return value
