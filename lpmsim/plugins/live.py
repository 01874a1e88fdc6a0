"""Live functions, from a notebook or a script: each is copied with all that it uses, as it is now.

The copy is a package. It holds a pickle of the function and its values, in which code is a pointer to
source text, so that a later Python can read it. Only code whose text is lost is kept as bytecode.
"""

import builtins
import dataclasses
import enum
import functools
import importlib
import inspect
import io
import itertools
import marshal
import operator
import re
import sys
import types
import typing
from annotationlib import Format, get_annotations
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
import numba
import numpy as np
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import builtin_registry
from numba.np.ufunc.dufunc import DUFunc
from numba.np.ufunc.gufunc import GUFunc

from lpmsim.core import declarations
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.plugins.fingerprint import (
    code_fingerprint,
    digest_of,
    global_names,
    nested_code,
    source_of,
)
from lpmsim.plugins.restorer import FOLDER, PICKLE, PYTHON, Restorer

FINGERPRINT = f"{FOLDER}/fingerprint.txt"
_LIBRARIES = f"{FOLDER}/libraries.txt"
_INIT = b"from lpmsim.plugins.restorer import restore\n\nfunction = restore(__name__)\n"

_CACHED_FUNCTION = type(functools.cache(len))
# Python 3.15 has `sentinel` and `lazy import`.
_KNOWN_BY_NAME = typing.ParamSpec, typing.TypeVarTuple, getattr(builtins, "sentinel", ())
_LAZY_IMPORT: Any = getattr(types, "LazyImportType", ())
_PLAIN = (type(None), bool, float, complex, str, bytes)
# What a class makes for itself, or what does not affect its behaviour.
_NOT_COPIED = re.compile(
    r"_abc_impl|__(dict|weakref|module|doc|slots|slotnames|firstlineno|static_attributes|abstractmethods"
    r"|annotations|annotate_func|annotations_cache|dataclass_fields|dataclass_params|orig_bases"
    r"|parameters|replace|annotate|subclasshook|protocol_attrs|non_callable_proto_members)__"
)
_FIELD_SETTINGS = ("default", "default_factory", "init", "repr", "hash", "compare", "kw_only")
_DATACLASS_SETTINGS = ("init", "repr", "eq", "order", "unsafe_hash", "frozen")

IsLibrary = Callable[[str], bool]


def is_part(name: str) -> bool:
    """Whether a file in a bundle is the captured function's, and not a module that it imports."""
    return name == "__init__.py" or name.startswith(f"{FOLDER}/")


def libraries(files: Mapping[str, bytes]) -> list[str]:
    return files.get(_LIBRARIES, b"").decode().split()


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial) and not hasattr(function, "__name__"):
        function = function.func
    name = re.sub(r"\W", "", str(getattr(function, "__name__", type(function).__name__)))
    return name if name.isidentifier() else "function"


def place_in_library(value: Any, is_library: IsLibrary) -> tuple[str, str] | None:
    """The module and name of a library's function or class. Libraries move their private modules."""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if isinstance(module, str) and isinstance(name, str) and is_library(module):
        for path in (module.partition("._")[0], module):
            if vars(sys.modules.get(path, sys)).get(name) is value:
                return path, name
    return None


def capture(function: Callable[..., Any], is_library: IsLibrary) -> tuple[dict[str, bytes], set[str]]:
    """The files of the copy, and the top-level modules that it needs to import."""
    stream = io.BytesIO()
    pickler = _Capturer(stream, functools.cache(is_library))
    try:
        pickler.dump(function)
        pickler.dump(pickler.submodules)
        description = pickler.describe(function)
    except Exception as error:
        raise InputError(
            f"{name_of(function)} cannot be sent to workers{pickler.culprit()}: {error}. "
            "Make that value inside the function, or name the function as 'file.py:function'"
        ) from error
    modules = {name.partition(".")[0] for name in pickler.libraries | pickler.imported} - {"cloudpickle"}
    files = {FINGERPRINT: description.encode(), _LIBRARIES: "\n".join(sorted(modules)).encode()}
    return pickler.files | files | {"__init__.py": _INIT, PICKLE: stream.getvalue()}, modules


@dataclasses.dataclass(frozen=True)
class _Aside:
    """A value that is pickled as itself, and left out of the fingerprint."""

    value: Any
    counted: Any = ()  # what the fingerprint takes in its place


@dataclasses.dataclass(eq=False)
class _Globals:
    """A module of the user's. Its copy starts empty, and each function adds the names that it uses."""

    names: dict[str, Any]
    number: int


class _Capturer(cloudpickle.Pickler):
    """Pickles the user's own functions and classes by value, and libraries' by name."""

    def __init__(self, stream: typing.BinaryIO, is_library: IsLibrary) -> None:
        super().__init__(stream, protocol=5)
        self.files: dict[str, bytes] = {}
        self.libraries: set[str] = set()
        self.imported: set[str] = set()
        self.submodules: list[ModuleType] = []  # `scipy.linalg` is no attribute until it is imported
        self._is_library = is_library
        self._objects_in = functools.cache(
            lambda name: {id(x): key for key, x in vars(sys.modules[name]).items()}
        )
        self._globals: dict[int, _Globals] = {}
        self._described: dict[int, tuple[Any, str]] = {}  # holding each value keeps its id unique
        self._names: dict[int, str] = {}
        self._last: Any = None

    def culprit(self) -> str:
        return f", because of {self._names[id(self._last)]}" if id(self._last) in self._names else ""

    def describe(self, value: Any) -> str:
        """A fingerprint. Unlike a pickle, it is the same in every process and version of Python."""
        if type(value) in _PLAIN or type(value) is int:
            return hex(value) if type(value) is int else ascii(value)
        if id(value) not in self._described:
            self._described[id(value)] = value, "itself"
            self._described[id(value)] = value, digest_of(self._parts(value))
        return self._described[id(value)][1]

    def _parts(self, value: Any) -> list[str | bytes]:
        kind = type(value)
        if kind in (list, tuple, dict):
            return [
                kind.__name__,
                *map(self.describe, itertools.chain(*value.items()) if kind is dict else value),
            ]
        if kind in (set, frozenset):
            return [kind.__name__, *sorted(map(self.describe, value))]
        if (kind is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
            return [str(value.dtype), str(value.shape), value.tobytes()]
        if kind is CodeType:
            return [code_fingerprint(value)]
        if kind is _Aside:
            return list(map(self.describe, value.counted))
        if isinstance(value, (Path, numba.types.Type, numba.core.typing.Signature)):
            return [kind.__name__, str(value)]
        reduced = self.reducer_override(value)
        if reduced is NotImplemented and not isinstance(value, (type, FunctionType)):
            reduced = (
                self.dispatch_table[kind](value) if kind in self.dispatch_table else value.__reduce_ex__(4)
            )
        if not isinstance(reduced, tuple):
            module = str(getattr(value, "__module__", "")).partition("._")[0]
            return [module, getattr(value, "__qualname__", str(reduced))]
        return [self.describe(list(part) if isinstance(part, Iterator) else part) for part in reduced]

    def reducer_override(self, value: Any) -> Any:
        self._last = value
        if isinstance(value, _Aside):
            return operator.getitem, ([value.value], 0)
        if isinstance(value, _Globals):
            return Restorer.module, (_Aside(str(value.number)), _Aside(value.names.get("__package__") or ""))
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, CodeType):
            return self._code(value)
        if isinstance(value, types.CellType):
            contents = {} if value == types.CellType() else {"cell_contents": value.cell_contents}
            return Restorer.cell, (), (contents, []), None, None, Restorer.fill
        if place := place_in_library(value, self._is_library):
            self.libraries.add(place[0])
            by_name = isinstance(value, (type, FunctionType, types.BuiltinFunctionType))
            return NotImplemented if by_name else (Restorer.library, place)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, (typing.TypeAliasType, typing.TypeVar, typing.NewType)):
            return self._named_type(value)
        if isinstance(value, _KNOWN_BY_NAME):
            return type(value), (value.__name__,)
        if isinstance(value, type):
            made_by_exec = value.__module__ == "builtins" and "__module__" in vars(value)
            own = made_by_exec or not self._is_library(value.__module__)
            return self._class(value) if own else super().reducer_override(value)
        return self._wrapper(value) or self._object(value) or NotImplemented

    def _globals_of(self, names: dict[str, Any]) -> _Globals:
        return self._globals.setdefault(id(names), _Globals(names, len(self._globals)))

    def _is_own_module(self, value: Any) -> bool:
        return isinstance(value, ModuleType) and not self._is_library(value.__name__)

    def _module(self, module: ModuleType) -> Any:
        if not self._is_own_module(module):
            self.libraries.add(module.__name__)
            return importlib.import_module, (module.__name__,)
        names = _imported(vars(module), [name for name in sorted(vars(module)) if not name.startswith("__")])
        make, arguments = self.reducer_override(self._globals_of(vars(module)))
        return make, arguments, (names, []), None, None, Restorer.fill

    def _code(self, code: CodeType) -> Any:
        if not (source := source_of(code)):
            return Restorer.bytecode, (PYTHON, marshal.dumps(code))
        name = Path(code.co_filename).name
        file = f"{FOLDER}/{digest_of([source.text])[:8]}/{name if name.endswith('.py') else 'cell.py'}"
        self.files[file] = source.text.encode()
        return Restorer.code, (file, source.flags, source.place)

    def _function(self, function: FunctionType) -> Any:
        if function.__code__.co_name == "__annotate__":  # which `functools.wraps` hands on to an object
            return type(None), ()
        if function.__code__.co_qualname.startswith("singledispatch."):
            others = dict(vars(function)["registry"])
            return Restorer.dispatcher, (others.pop(object), list(others.items()))
        home: ModuleType | _Globals
        names, module = function.__globals__, sys.modules.get(function.__globals__.get("__name__", ""))
        if module and vars(module) is names and self._is_library(module.__name__):
            with suppress(AttributeError):
                if operator.attrgetter(function.__qualname__)(module) is function:
                    return NotImplemented
            home, variables = module, []  # such as the wrapper that a library's decorator made
        else:
            home, variables = self._globals_of(names), self._variables(function.__code__, names)
        annotations, code = declarations.annotations_of(function), function.__code__
        options = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        attributes = dict(sorted(vars(function).items())) | {
            "__defaults__": function.__defaults__,
            "__kwdefaults__": function.__kwdefaults__,
            "__annotations__": _Aside(annotations, self._own_classes(list(map(annotations.get, options)))),
        }
        cells = function.__closure__
        for name, cell in zip(code.co_freevars, cells or (), strict=True):
            with suppress(ValueError):
                self._names[id(cell.cell_contents)] = name
        arguments = code, home, function.__name__, cells
        registered = (kind for each, kind in builtin_registry.globals if each is function)
        if overloads := [(t._overload_func, t._jit_options) for kind in registered for t in kind.templates]:
            state = attributes, variables, overloads  # from Numba's `overload` or `register_jitable`
            return Restorer.function, arguments, state, None, None, Restorer.fill_overloaded
        return Restorer.function, arguments, (attributes, variables), None, None, Restorer.fill

    def _own_classes(self, annotation: Any) -> list[type]:
        parts = declarations.parts_of(annotation)
        return [part for part in parts if isinstance(part, type) and not self._is_library(part.__module__)]

    def _named_type(self, value: Any) -> Any:
        """Pickle would look for these by name. What only a type checker can evaluate is left out."""
        name = value.__name__
        if isinstance(value, typing.NewType):
            return typing.NewType, (name, value.__supertype__)
        with suppress(NameError, AttributeError, ImportError):
            if isinstance(value, typing.TypeVar):
                limits = {"bound": value.__bound__, "default": value.__default__}
                if not self._own_classes([*limits.values(), *value.__constraints__]):  # they may refer to it
                    return functools.partial(typing.TypeVar, **limits), (name, *value.__constraints__)
            elif declarations.parts_of(value) and not value.__type_params__:
                home = self._globals.setdefault(id(value), _Globals({}, len(self._globals)))
                state: Any = {}, [(home, f"{name}_value", value.__value__)]
                return Restorer.alias, (name, home), state, None, None, Restorer.fill
        if isinstance(value, typing.TypeVar):
            return typing.TypeVar, (name,)
        meaning = Any
        with suppress(NameError, AttributeError, ImportError):
            if not any(part is value for part in declarations.parts_of(value.__value__)):
                meaning = value.__value__
        return functools.partial(typing.TypeAliasType, type_params=value.__type_params__), (name, meaning)

    def _variables(self, code: CodeType, names: dict[str, Any]) -> list[Any]:
        """The globals that `code` uses. Of `helpers.smooth`, it takes `smooth` and no more of `helpers`."""
        used, imported = global_names(code)
        self.imported |= {(name or names.get("__package__") or "").partition(".")[0] for name in imported}
        if not {("globals",), ("eval",), ("exec",)}.isdisjoint(used):
            texts = [x for each in nested_code(code) for x in each.co_consts if isinstance(x, str)]
            words = set(re.findall(r"\w+", " ".join(texts)))
            kinds = FunctionType, CPUDispatcher, ModuleType
            values = _imported(names, list(names))
            used |= {(name,) for name, value in values.items() if name in words or isinstance(value, kinds)}
        variables: list[Any] = []
        for path in sorted(used):
            owner = names
            while len(path) > 1:
                inner: Any = _imported(owner, path[:1]).get(path[0])
                if not (self._is_own_module(inner) and hasattr(inner, path[1]) and path[1] in vars(inner)):
                    break
                variables.append((self._globals_of(owner), path[0], self._globals_of(vars(inner))))
                owner, path = vars(inner), path[1:]
            if (found := _imported(owner, path[:1])) and path[0] not in (
                "__name__",
                "__builtins__",
                "__doc__",
            ):
                value = found[path[0]]
                self._names[id(value)] = path[0]
                kept = _Aside(value) if path[0] == "__file__" else value
                variables.append((self._globals_of(owner), path[0], kept))
                for name in path[1:]:
                    value = getattr(value, name, None) if isinstance(value, ModuleType) else None
                    self.submodules += [value] if isinstance(value, ModuleType) else []
        return variables

    def _class(self, cls: Any) -> Any:
        own = vars(cls)
        if "class_type" in own and type(cls).__name__ == "JitClassType":
            return numba.experimental.jitclass, (cls.__base__, list(cls.class_type.struct.items()))
        attributes = {
            name: value
            for name, value in own.items()
            if not (_NOT_COPIED.fullmatch(name) or inspect.ismemberdescriptor(value) or _is_generated(value))
        }
        written = {name: value for name, value in attributes.items() if self._is_written(value)}
        if hasattr(cls, "_is_protocol") and "__init__" not in written:  # `Protocol` sets it on first use
            attributes.pop("__init__", None)
        annotations = _Aside(_class_annotations(cls))
        if typing.is_typeddict(cls):
            return Restorer.typed_dict, (cls.__name__, annotations)
        if "_fields" in own and cls.__bases__ in ((tuple,), (tuple, typing.Generic)):
            arguments: Any = cls.__name__, list(cls._fields), list(cls._field_defaults.values())
            return Restorer.named_tuple, arguments, (written, []), None, None, Restorer.fill
        bases = own.get("__orig_bases__", cls.__bases__)
        if isinstance(cls, enum.EnumType):
            return self._enum(cls, bases, attributes, written)
        has_slots = "__slots__" in own and not dataclasses.is_dataclass(cls)
        arguments = type(cls), cls.__name__, bases, {"__slots__": own["__slots__"]} if has_slots else {}
        attributes["__annotations__"] = annotations
        if "__dataclass_params__" not in own:
            return Restorer.new_class, arguments, (attributes, []), None, None, Restorer.fill
        fields = [each for each in dataclasses.fields(cls) if each.name in annotations.value]
        settings = [
            (each.name, _settings(each, _FIELD_SETTINGS) | {"metadata": {**each.metadata}}) for each in fields
        ]
        state = attributes, settings, _settings(cls.__dataclass_params__, _DATACLASS_SETTINGS)
        return Restorer.new_class, arguments, state, None, None, Restorer.fill_dataclass

    def _enum(self, cls: Any, bases: Any, attributes: dict[str, Any], methods: dict[str, Any]) -> Any:
        """Its members are made from their values, and then given what its `__init__` gave them."""
        members = cls.__members__
        constants = {
            name: x for name, x in attributes.items() if not name.endswith("_") and name not in members
        }
        given = [
            (x, *item) for x in members.values() for item in vars(x).items() if not item[0].endswith("_")
        ]
        arguments = type(cls), cls.__name__, bases, {name: member.value for name, member in members.items()}
        return Restorer.new_class, arguments, (constants | methods, given), None, None, Restorer.fill

    def _is_written(self, member: Any) -> bool:
        """Whether a class's member is a method of the user's."""
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        module = (
            function.__globals__.get("__name__", "") if isinstance(function, FunctionType) else "builtins"
        )
        return not self._is_library(module) and not module.startswith("namedtuple_")

    def _wrapper(self, value: Any) -> Any:
        """These pickle themselves by name or as bytecode, so their decorator is applied again."""
        if isinstance(value, CPUDispatcher):
            options = {key: each for key, each in sorted(value.targetoptions.items()) if each is not None}
            options |= {"locals": dict(value.locals), "cache": value.stats.cache_path is not None}
            signatures = [] if value._can_compile else value.nopython_signatures
            reduced: Any = Restorer.jitted, (value.py_func, options, signatures)
        elif isinstance(value, DUFunc):
            inner = value._dispatcher
            options = inner.targetoptions | {"identity": value.identity}
            signatures = [list(inner.overloads)] if value._frozen else []
            reduced = Restorer.wrapper, (numba.vectorize, signatures, options, inner.py_func)
        elif isinstance(value, GUFunc):
            inner = value.gufunc_builder
            signatures = [inner.signature] if value.is_dynamic else [inner._sigs, inner.signature]
            reduced = Restorer.wrapper, (numba.guvectorize, signatures, inner.targetoptions, inner.py_func)
        elif isinstance(value, _CACHED_FUNCTION):
            reduced = Restorer.wrapper, (functools.lru_cache, (), value.cache_parameters(), value.__wrapped__)
        else:
            return None
        declared = {name: each for name, each in vars(value).items() if name.startswith("lpmsim_")}
        return *reduced, (declared, []), None, None, Restorer.fill

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if kind is Graph:  # without the work that it remembers
            return Graph, (value.indptr, value.indices, value.nodes)
        if kind.__module__ == declarations.__name__ and dataclasses.is_dataclass(value):
            # What was declared, and not the defaults, to which a later release may add.
            declared = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
            given = {key: each for key, each in declared.items() if each != getattr(kind, key, {})}
            return functools.partial(typing.cast(Any, kind), **given), ()
        if kind.__module__ != "builtins" and self._is_library(kind.__module__):
            # Such as `scipy.stats.norm`, or the global generator, which is seeded for each cell.
            self.libraries.add(kind.__module__)
            if kind.__module__ in sys.modules and (name := self._objects_in(kind.__module__).get(id(value))):
                return Restorer.library, (kind.__module__, name)
        return None


def _imported(variables: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """The values of those names that are set. Lazy imports are carried out, or left out if they fail."""
    values = {}
    for name in names:
        with suppress(KeyError, ImportError):
            value = variables[name]
            values[name] = value.resolve() if isinstance(value, _LAZY_IMPORT) else value
    return values


def _class_annotations(cls: type) -> dict[str, Any]:
    """Any for those that cannot be evaluated, except where that would make them fields of a dataclass."""
    found, written = declarations.annotations_of(cls), get_annotations(cls, format=Format.FORWARDREF)
    annotations = {name: found.get(name, Any) for name in written}
    if dataclasses.is_dataclass(cls) and "__dataclass_params__" in vars(cls):
        fields, parameters = (
            [each.name for each in dataclasses.fields(cls)],
            declarations.signature_of(cls).parameters,
        )
        for name in written.keys() - fields:
            if annotations[name] is not dataclasses.KW_ONLY:
                annotations[name] = dataclasses.InitVar if name in parameters else typing.ClassVar
    return annotations


def _is_generated(member: Any) -> bool:
    """Whether `dataclass` wrote it, and will again."""
    function = inspect.unwrap(member) if isinstance(member, FunctionType) else None
    return isinstance(function, FunctionType) and function.__code__.co_qualname.startswith("__create_fn__")


def _settings(owner: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(owner, name)) is not dataclasses.MISSING}
