"""What the cells of one replicate have in common: their random numbers, and work that is done once."""

import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence

from lpmsim.core.graph import Graph, bytes_of
from lpmsim.kernels.jit import work_clock

SPARE_BYTES = 64 * 2**20  # what a worker may keep for later cells, besides the last graph
_PLAIN = (type(None), str, int, float, np.generic)


def stream(root: int, purpose: str, replicate: int = 0) -> np.random.Generator:
    """Keyed by root seed, replicate and purpose: never by worker or grid point."""
    seeds: Any = _RememberedSeeds(root, (zlib.crc32(purpose.encode()), replicate))
    return np.random.Generator(np.random.PCG64(seeds))


class _RememberedSeeds(ISpawnableSeedSequence):
    """SeedSequence(root, spawn_key=key), with its slow hashing done once for all of a replicate's cells."""

    def __init__(self, root: int, key: tuple[int, ...]) -> None:
        self.entropy, self.spawn_key, self.n_children_spawned = root, key, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return _state(self.entropy, self.spawn_key, n_words, dtype).copy()

    def spawn(self, n_children: int) -> list[_RememberedSeeds]:
        children = range(self.n_children_spawned, self.n_children_spawned + n_children)
        self.n_children_spawned += n_children
        return [_RememberedSeeds(self.entropy, (*self.spawn_key, child)) for child in children]


@lru_cache(maxsize=1024)
def _state(root: int, key: tuple[int, ...], n_words: int, dtype: Any) -> np.ndarray:
    return np.random.SeedSequence(root, spawn_key=key).generate_state(n_words, dtype)


def private_copy(value: Any) -> Any:
    """`value`, such that writing into it harms no one else. A Graph keeps its shared work."""
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if isinstance(value, Graph):
        return value.private()
    if isinstance(value, _PLAIN) or callable(value):
        return value
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return type(value)(map(private_copy, value))
    if isinstance(value, dict) and type(value) is dict:
        return {key: private_copy(each) for key, each in value.items()}
    if is_dataclass(value) and hasattr(value, "__dict__"):
        twin = object.__new__(type(value))
        vars(twin).update(private_copy(vars(value)))
        return twin
    return deepcopy(value)


def shared[T](function: Callable[..., T], *arguments: Any) -> T:
    """`function(*arguments)`, which a sweep computes once for all the nearby cells that ask for it.

    Use it for a slow step whose inputs stay the same along an axis, such as an embedding while the noise
    varies. Rows are the same as without it, and each estimator's `seconds` includes the step's time.

    function: a function that is defined once, and depends on its arguments alone.
    arguments: Graphs, arrays, Generators, numbers, text, and tuples or dicts of those.

    >>> def triangles(graph):
    ...     return (graph.adjacency @ graph.adjacency * graph.adjacency).sum(axis=1) / 2
    >>> import lpmsim
    >>> shared(triangles, lpmsim.as_graph(np.ones((3, 3))))
    array([1., 1., 1.])
    """
    if not WORKER_MEMO.active:
        return function(*arguments)
    inputs: list[Any] = []  # the Graphs, Generators and arrays among the arguments
    try:
        key = _key((function, *arguments), inputs)
        hash(key)
    except TypeError:  # it cannot be told whether they are the same
        return function(*arguments)
    graphs = [each for each in inputs if isinstance(each, Graph)]
    if len(graphs) > 1:
        return function(*arguments)
    generators: list[Any] = [each.bit_generator for each in inputs if isinstance(each, np.random.Generator)]
    key_bytes = sum(each.nbytes for each in inputs if isinstance(each, np.ndarray))

    def compute() -> tuple[T, list[Any]]:
        value = private_copy(function(*arguments))
        return value, [(each.state, each.seed_seq.n_children_spawned) for each in generators]

    value, states = graphs[0].shared(key, compute) if graphs else WORKER_MEMO.get(key, compute, key_bytes)
    for generator, (state, children) in zip(generators, states, strict=True):
        generator.state = state
        generator.seed_seq.spawn(children - generator.seed_seq.n_children_spawned)
    return private_copy(value)


def _key(value: Any, inputs: list[Any]) -> Any:
    """Equal only for values that no function could tell apart. Raises TypeError if there is no telling."""
    if isinstance(value, _PLAIN):
        return type(value), value
    if isinstance(value, np.ndarray) and type(value) is np.ndarray and not value.dtype.hasobject:
        inputs.append(value)
        return value.dtype, value.shape, value.strides, value.tobytes()
    if isinstance(value, tuple | list):
        return type(value), *[_key(each, inputs) for each in value]
    if isinstance(value, Graph):
        inputs.append(value)
        return Graph  # the result is kept in that graph's own memo
    if isinstance(value, np.random.Generator):
        inputs.append(value)
        seeds: Any = value.bit_generator.seed_seq
        return str(value.bit_generator.state), str(seeds.entropy), seeds.spawn_key, seeds.n_children_spawned
    if isinstance(value, Mapping):
        return type(value), _key(list(value.items()), inputs)
    if isinstance(value, partial):
        return _key((value.func, value.args, value.keywords), inputs)
    if is_dataclass(value) and not isinstance(value, type):
        return type(value), *[_key(getattr(value, each.name), inputs) for each in fields(value)]
    if callable(value) and not hasattr(value, "__self__"):
        return value
    raise TypeError


@dataclass(slots=True)
class _Entry:
    value: Any
    seconds: float
    size: int  # bytes


class WorkerMemo:
    """Results kept from cell to cell: what the last model drew, and small steps of the last replicate."""

    def __init__(self) -> None:
        self.active = False
        self.saved = 0.0  # the seconds that the current user would have spent without the others
        self._paid: set[Hashable] = set()
        self._drawing = False
        self._drawn: dict[Hashable, _Entry] = {}
        self._drawn_before: dict[Hashable, _Entry] = {}
        self._steps: dict[Hashable, _Entry] = {}
        self._bytes = 0
        self._replicate: object = None

    @contextmanager
    def drawing(self, replicate: object, keep: bool) -> Iterator[None]:
        """While a cell's model runs. What the last one drew is let go as soon as this one differs."""
        if replicate != self._replicate:
            self._replicate, self._steps, self._bytes = replicate, {}, 0
        self._drawn_before, self._drawn = self._drawn if keep else {}, {}
        self.active = self._drawing = keep
        try:
            yield
        finally:
            self.active = self._drawing = False
            self._drawn_before = {}

    def call[T](self, function: Callable[..., T], /, *arguments: Any, **options: Any) -> T:
        """Run an estimator. `saved` then says what it owes."""
        self.active, self.saved, self._paid = True, 0.0, set()
        try:
            return function(*arguments, **options)
        finally:
            self.active = False

    def get[T](self, key: Hashable, compute: Callable[[], T], key_bytes: int) -> T:
        if self._drawing:
            return self._get_drawn(key, compute)
        if entry := self._steps.get(key):
            self.saved += 0.0 if key in self._paid else entry.seconds
        else:
            started, saved = work_clock(), self.saved
            value = compute()
            seconds = work_clock() - started + self.saved - saved
            entry = _Entry(value, seconds, key_bytes + bytes_of(value))
            if self._bytes + entry.size > SPARE_BYTES:
                self._steps, self._bytes = {}, 0
            if entry.size <= SPARE_BYTES:
                self._steps[key], self._bytes = entry, self._bytes + entry.size
        self._paid.add(key)
        return entry.value

    def _get_drawn[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        entry = self._drawn_before.pop(key, None)
        if entry:
            # A graph gathers its estimators' work. One cell's worth is in the plan; more must be let go.
            size = bytes_of(entry.value)
            entry.size = entry.size or size
            entry = entry if size <= entry.size + SPARE_BYTES else None
        if not entry:
            self._drawn_before = {}
            entry = _Entry(compute(), 0.0, 0)
        self._drawn[key] = entry
        return entry.value


WORKER_MEMO = WorkerMemo()
