"""A model, task or estimator with its options, and the one way in which an estimator is called."""

from collections.abc import Callable, Iterable, Mapping
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from lpmsim import registry
from lpmsim.core.declarations import REQUIRED, SEED, Option, Size, asks_for, estimator_traits, options_of
from lpmsim.core.errors import InputError, unknown
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import BlockSize
from lpmsim.core.replicate import private_copy
from lpmsim.core.sample import DEFAULT_SETTING
from lpmsim.machine import usable_memory
from lpmsim.plugins.sources import Sources, as_function, is_reference

Estimator = str | Callable[..., Any]  # a built-in name, a plug-in reference, or the function
_ALWAYS_FITS = 2**28  # bytes; below it, the machine is not asked


class Component:
    """`f = "mine.py:bump"` makes `bump` a part of this component, and its options the component's own."""

    def __init__(self, name: str, function: Callable[..., Any], sources: Sources, plugin: bool) -> None:
        self.name = name
        self.plugin = plugin
        self.function = function
        self._sources = sources
        self._own = options_of(function)
        self._pluggable = [key for key, option in self._own.items() if option.pluggable]
        self._files = [key for key, option in self._own.items() if Path in option.types]
        self._loaded: dict[str, Callable[..., Any]] = {}

    @classmethod
    def named(cls, name: Any, table: dict[str, str], kind: str, sources: Sources) -> Component:
        if callable(name):
            function = as_function(name, getattr(name, "__name__", kind))
            return cls(getattr(function, "__name__", kind), function, sources, plugin=True)
        if not isinstance(name, str):
            raise InputError(f"{kind} = {name!r}: should be a name or a function")
        if is_reference(name):
            return cls(name, sources.function(name), sources, plugin=True)
        return cls(name.lower(), registry.built_in(table, kind, name), sources, plugin=False)

    def known_options(self, given: Mapping[str, Any]) -> dict[str, Option]:
        """Its own options and those of every part named in `given`."""
        options = dict(self._own)
        for key in self._pluggable:
            values: Any = given.get(key)
            for reference in filter(is_reference, values if isinstance(values, list) else [values]):
                options |= {k: v for k, v in options_of(self._part(reference)).items() if k not in options}
        return options

    def options(self, given: Mapping[str, Any], owner: str) -> dict[str, Option]:
        """The same, if every key of `given` is among them."""
        options = self.known_options(given)
        for key in given:
            if not options and self.plugin:
                raise InputError(f"{owner} has no option {key!r}: options follow a * in its signature")
            if key not in options:
                raise unknown(f"{owner} key", key, options)
        return options

    def completed(self, values: Mapping[str, Any], owner: str) -> dict[str, Any]:
        """`values`, and defaults for the rest. A part's default wins over the component's."""
        defaults = {key: option.default for key, option in self._own.items()}
        for reference in self.parts(values).values():
            for key, option in options_of(self._part(reference)).items():
                if option.default is not REQUIRED or key not in defaults:
                    defaults[key] = option.default
        complete = {key: values.get(key, default) for key, default in defaults.items()}
        for key, option in self.known_options(values).items():
            if option.written_as and isinstance(complete[key], Enum):
                complete[key] = complete[key].value
        for key, value in complete.items():
            if value is REQUIRED:
                raise InputError(f"{owner}.{key} is required".removeprefix("."))
        return complete

    def parts(self, values: Mapping[str, Any]) -> dict[str, str]:
        return {key: values[key] for key in self._pluggable if is_reference(values.get(key))}

    def options_of_parts(self, values: Mapping[str, Any]) -> set[str]:
        return {key for reference in self.parts(values).values() for key in options_of(self._part(reference))}

    def arguments(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """The keyword arguments for a call: parts as functions, data files as paths on this machine."""
        arguments = _objects(self._own, values)
        for key, reference in self.parts(values).items():
            part = self._part(reference)
            arguments[key] = partial(part, **_objects(options_of(part), values))
        for key in self._file_keys(values):
            arguments[key] = self._sources.data_file(str(values[key]))
        return arguments

    def code(self, revision: int, settings: Iterable[Mapping[str, Any]]) -> dict[str, str]:
        """What its results depend on, beyond its options, over all these settings of them."""
        own = self._sources.code_digest(self.name) if self.plugin else f"revision {revision}"
        code = {self.name: own}
        for values in settings:
            code |= {part: self._sources.code_digest(part) for part in self.parts(values).values()}
            files = [str(values[key]) for key in self._file_keys(values)]
            code |= {file: self._sources.data_digest(file) for file in files}
        return code

    def runs_plugins(self, values: Mapping[str, Any]) -> bool:
        return self.plugin or bool(self.parts(values))

    def _file_keys(self, values: Mapping[str, Any]) -> list[str]:
        return [key for key in self._files if values.get(key) is not None]

    def _part(self, reference: str) -> Callable[..., Any]:
        if reference not in self._loaded:
            self._loaded[reference] = self._sources.function(reference)
        return self._loaded[reference]


def _objects(options: Mapping[str, Option], values: Mapping[str, Any]) -> dict[str, Any]:
    """The values of these options, with enums, named tuples and dataclasses made from what a study wrote."""
    found = {key: values[key] for key in options if key in values}
    for key, value in found.items():
        if options[key].written_as and value is not options[key].default:
            found[key] = options[key].check(value, key)
    return found


def checked(option: Option, value: Any, key: str) -> Any:
    """Like `option.check`, but a plug-in reference passes, and an object stays as a study writes it."""
    if option.pluggable and is_reference(value):
        return value
    result = option.check(value, key)
    if option.written_as:
        return result.value if isinstance(result, Enum) else value
    return str(value) if isinstance(result, Path) else result


def find_estimator(task: str, estimator: Estimator, sources: Sources | None = None) -> Component:
    """An estimator by built-in name, by plug-in reference, or as the function itself."""
    kind = f"{task} estimator" if task in registry.TASKS else "estimator"
    return Component.named(estimator, registry.estimators_for(task), kind, sources or Sources(Path.cwd()))


def asked_for(function: Callable[..., Any], offered: Mapping[str, Any], skip: int = 0) -> dict[str, Any]:
    """Those of the offered arguments that `function` names, after its first `skip` parameters."""
    return {name: offered[name] for name in asks_for(function)[skip:] if name in offered}


def checked_arguments(estimator: Component, options: Mapping[str, Any]) -> dict[str, Any]:
    known = estimator.options(options, estimator.name)
    values = {key: checked(known[key], value, f"{estimator.name}.{key}") for key, value in options.items()}
    return estimator.arguments(estimator.completed(values, estimator.name))


def run_estimator(
    task: str,
    estimator: Estimator,
    data: tuple[Any, ...],
    options: Mapping[str, Any],
    seed: int = 0,
    context: Mapping[str, Any] | None = None,
) -> Any:
    """Check an estimator's options and size limit, then return its raw answer for a user's own `data`.

    context: what it may ask for by name, such as `covariates`. A default `setting` is always offered.
    """
    context = {"setting": DEFAULT_SETTING, **(context or {})}
    found = find_estimator(task, estimator)
    traits = estimator_traits(found.function)
    if traits.oracle:
        raise InputError(f"{found.name} is an oracle: it needs the truth, so it runs only in a sweep")
    arguments = checked_arguments(found, options)
    first = data[0]
    if isinstance(first, Graph):
        needed = traits.memory(Size(first.n, first.edges, context["setting"].d), arguments)
    else:
        needed = traits.memory(BlockSize(len(first), columns=first.shape[1]), arguments)
    if needed > _ALWAYS_FITS and needed > (limit := usable_memory()[0]):
        raise InputError(
            f"{found.name} needs about {needed / 2**30:,.1f} GB, and the limit here is {limit / 2**30:.1f}"
        )
    if isinstance(data[-1], np.ndarray):
        _check_scale(data[-1])
    rng = np.random.default_rng(SEED.check(seed, "seed"))
    asked = asked_for(found.function, context, len(data) + 1)
    asked = {name: private_copy(value) for name, value in asked.items()}
    return found.function(*private_copy(data), rng, **asked, **arguments)


def _check_scale(values: np.ndarray) -> None:
    """Estimators square their data."""
    largest = float(np.nanmax(np.abs(values), initial=0))
    if largest and not 1e-100 <= largest <= 1e100:
        raise InputError(f"the largest value is {largest:g}: rescale the data to lie within 1e-100 to 1e100")
