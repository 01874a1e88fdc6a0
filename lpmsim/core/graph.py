"""An undirected graph without loops, weights or repeated edges, and the work shared on it."""

import operator
import sys
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lpmsim.core.errors import InputError
from lpmsim.kernels import adjacency
from lpmsim.kernels.adjacency import renumber, set_bits
from lpmsim.kernels.hops import mark_components, search
from lpmsim.kernels.jit import work_clock

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Lists = tuple[np.ndarray, np.ndarray]  # indptr and indices

MOST_NODES = 2**28
_BUCKET_KEYS = 2**16  # about as many as can be sorted in the cache


def read_only[T](value: T) -> T:
    """`value`, with its arrays (itself, or the members of a tuple) closed to writes."""
    if isinstance(value, np.ndarray):
        value.setflags(False)  # type: ignore[call-arg]  # `write=False` takes three times as long
    elif isinstance(value, tuple):
        for member in value:
            read_only(member)
    return value


@dataclass(slots=True)
class _Step:
    value: Any
    seconds: float  # its own, without the steps that it used
    uses: list[Hashable]


class Memo:
    """Values by key. `saved` is the time that this memo's user would have spent without the others."""

    def __init__(self, steps: dict[Hashable, _Step] | None = None) -> None:
        self._steps = {} if steps is None else steps
        self._paid: set[Hashable] = set()
        self._uses: list[Hashable] = []
        self._spent = 0.0
        self.saved = 0.0

    def for_another_user(self) -> Memo:
        return Memo(self._steps)

    @property
    def nbytes(self) -> int:
        """About the bytes that its values hold. It looks at no array's entries, so it takes microseconds."""
        return bytes_of(self)

    def get[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        self._uses.append(key)
        if key in self._steps:
            self._pay(key)
            return self._steps[key].value
        outer_uses, self._uses = self._uses, []
        started, spent_before = work_clock(), self._spent
        try:
            value = read_only(compute())
            seconds = work_clock() - started - (self._spent - spent_before)
            self._steps[key] = _Step(value, seconds, self._uses)
        finally:
            self._uses = outer_uses
        self._spent += seconds
        self._paid.add(key)
        return value

    def _pay(self, key: Hashable) -> None:
        if key not in self._paid:
            self._paid.add(key)
            self.saved += self._steps[key].seconds
            for used in self._steps[key].uses:
                self._pay(used)


def bytes_of(value: Any, seen: set[int] | None = None) -> int:
    """The bytes of the arrays in `value`, in its members and in its attributes, each counted once."""
    seen = set() if seen is None else seen
    if id(value) in seen or isinstance(value, str | int | float | type | ModuleType | None):
        return 0
    seen.add(id(value))
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, Memo):
        members: Any = (step.value for step in value._steps.values())
    elif isinstance(value, Graph):
        members = value.indptr, value.indices, value.memo
    elif isinstance(value, tuple | list):
        members = value
    else:
        members = (value if isinstance(value, dict) else getattr(value, "__dict__", {})).values()
    return sys.getsizeof(value) + sum(bytes_of(member, seen) for member in members)


def lists_from_edges(n: int, sources: np.ndarray, targets: np.ndarray) -> Lists:
    _check_size(n)
    if len(sources) != len(targets):
        raise InputError(f"{len(sources)} sources do not match {len(targets)} targets")
    column_bits = n.bit_length()
    rows_in_cache = _BUCKET_KEYS * n // max(2 * len(sources), 1)
    row_bits = min(32 - column_bits, column_bits, rows_in_cache.bit_length())
    ends = np.zeros((n >> row_bits) + 1, np.int64)
    keys = np.empty(2 * len(sources), np.uint32)
    sources, targets = node_numbers(sources, n), node_numbers(targets, n)
    adjacency.bucket_edges(sources, targets, row_bits, column_bits, ends, keys)
    indptr, spare = np.zeros(n + 1, np.int64), np.empty(np.diff(ends, prepend=0).max(), np.uint32)
    adjacency.keys_to_lists(keys, row_bits, column_bits, ends, spare, indptr)
    keys.resize(indptr[-1], refcheck=False)
    return indptr, keys.view(np.int32)


def lists_from_bits(bits: np.ndarray) -> Lists:
    bits = read_only(bits.view())
    indptr = np.empty(len(bits) + 1, np.int64)
    adjacency.count_bits(bits, indptr)
    indices = np.empty(indptr[-1], np.int32)
    adjacency.list_bits(bits, indices)
    return indptr, indices


def node_numbers(nodes: np.ndarray, n: int) -> np.ndarray:
    """`nodes` as read-only int32, checked, since kernels index with them."""
    nodes = np.asarray(nodes)
    if nodes.size and (
        nodes.ndim != 1 or nodes.dtype.kind not in "iu" or nodes.min() < 0 or nodes.max() >= n
    ):
        raise InputError(f"node numbers should be a list of integers from 0 to {n - 1}")
    return read_only(np.ascontiguousarray(nodes, np.int32).view())


def _check_size(n: int, nodes: Sequence[Any] | None = None) -> None:
    if not 0 <= n <= MOST_NODES:
        raise InputError(f"the graph has {n:,} nodes; the limit is {MOST_NODES:,}")
    if nodes is not None and len(nodes) != n:
        raise InputError(f"{len(nodes):,} names do not match {n:,} nodes")


def _copied_lists(indptr: Any, indices: Any, nodes: Sequence[Any] | None) -> Lists:
    """Read-only copies, with every entry in range."""
    indptr, indices = _whole_numbers(indptr, "indptr"), _whole_numbers(indices, "indices")
    if len(indptr) == 0 or indptr[0] != 0 or indptr[-1] != len(indices) or (indptr[1:] < indptr[:-1]).any():
        raise InputError(
            f"indptr should rise from 0 to {len(indices):,}, the length of indices: are the two swapped?"
        )
    n = len(indptr) - 1
    _check_size(n, nodes)
    if len(indices) and not 0 <= indices.min() <= indices.max() < n:
        raise InputError(f"indices should be node numbers from 0 to {n - 1}")
    return read_only((indptr.astype(np.int64), indices.astype(np.int32)))


def _whole_numbers(values: Any, name: str) -> np.ndarray:
    array = np.asarray(values)
    whole = array.dtype.kind in "iu" or (array.dtype.kind == "f" and np.all(array == array.round()))
    if array.ndim != 1 or not whole:
        raise InputError(f"{name} should be a list of integers; lpmsim.as_graph takes a matrix")
    return array


def _rows(indptr: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(indptr) - 1), indptr[1:] - indptr[:-1])


def _checked_lists(indptr: np.ndarray, indices: np.ndarray) -> Lists:
    """With each row sorted. Anything else that a graph cannot have is refused."""
    flaw, node, other = adjacency.first_flaw(indptr, indices, indptr.copy())
    if flaw == adjacency.UNSORTED:
        indices = read_only(indices[np.lexsort((indices, _rows(indptr)))])
        flaw, node, other = adjacency.first_flaw(indptr, indices, indptr.copy())
    if flaw != adjacency.SOUND:
        problem = {
            adjacency.UNSORTED: "a neighbour twice",
            adjacency.LOOP: "itself as a neighbour",
            adjacency.ONE_WAY: f"node {other}, which does not list it",
        }[flaw]
        raise InputError(
            f"node {node} lists {problem}. lpmsim.as_graph(matrix) drops directions, loops and repeats"
        )
    return indptr, indices


class Traversal(NamedTuple):
    """The nodes, component by component, in breadth-first order, which keeps neighbours close."""

    order: np.ndarray  # n int32
    bounds: np.ndarray  # component c is order[bounds[c] : bounds[c + 1]]
    component_of: np.ndarray
    depth: int  # the most hops from a component's first node; no diameter is more than twice this


class Graph:
    """An immutable undirected graph on the nodes 0 to n - 1, without loops, weights or repeated edges.

    `as_graph` builds one from a matrix or a NetworkX graph, and `read_graph` from a file.

    indptr, indices: node i's neighbours are indices[indptr[i] : indptr[i + 1]], as in SciPy's CSR form.
        Each edge is listed at both ends. They are checked and copied, and kept read-only, with sorted rows.
    nodes: the n names; by default, the numbers.

    >>> import lpmsim
    >>> path = lpmsim.Graph([0, 1, 3, 4], [1, 0, 2, 1])
    >>> path, path.degrees.tolist(), path.components
    (Graph(3 nodes, 2 edges), [1, 2, 1], 1)
    >>> lpmsim.Graph.from_edges(3, [0, 1], [1, 2]).adjacency.toarray()
    array([[0., 1., 0.],
           [1., 0., 1.],
           [0., 1., 0.]])
    """

    def __init__(self, indptr: ArrayLike, indices: ArrayLike, nodes: Sequence[Any] | None = None) -> None:
        self._hold(*_checked_lists(*_copied_lists(indptr, indices, nodes)), nodes)

    def _hold(self, indptr: np.ndarray, indices: np.ndarray, nodes: Sequence[Any] | None) -> None:
        self.indptr = read_only(np.ascontiguousarray(indptr, np.int64))
        self.indices = read_only(np.ascontiguousarray(indices, np.int32))
        self.n = len(indptr) - 1
        self.nodes = range(self.n) if nodes is None else nodes
        self.memo = Memo()

    @classmethod
    def trusted(cls, indptr: np.ndarray, indices: np.ndarray, nodes: Sequence[Any] | None = None) -> Graph:
        """For lpmsim's own code: from lists known to be sorted and sound, with no check and no copy."""
        graph = object.__new__(cls)
        graph._hold(indptr, indices, nodes)
        return graph

    @classmethod
    def from_edges(
        cls, n: int, sources: np.ndarray, targets: np.ndarray, nodes: Sequence[Any] | None = None
    ) -> Graph:
        """The graph on n nodes with these edges, less their directions, loops and repeats."""
        _check_size(operator.index(n), nodes)
        return cls.trusted(*lists_from_edges(operator.index(n), sources, targets), nodes)

    @classmethod
    def from_csr(cls, indptr: ArrayLike, indices: ArrayLike, nodes: Sequence[Any] | None = None) -> Graph:
        """The graph of a square CSR or CSC matrix's stored entries, less directions, loops and repeats."""
        starts, columns = _copied_lists(indptr, indices, nodes)
        if adjacency.first_flaw(starts, columns, starts.copy())[0] == adjacency.SOUND:
            return cls.trusted(starts, columns, nodes)
        return cls.from_edges(len(starts) - 1, _rows(starts), columns, nodes)

    @classmethod
    def from_bits(cls, bits: np.ndarray) -> Graph:
        """For lpmsim's own code: the graph whose `bits` these are, symmetric and with a zero diagonal."""
        graph = cls.trusted(*lists_from_bits(bits))
        graph.shared("bits", lambda: bits)
        return graph

    def __repr__(self) -> str:
        return f"Graph({self.n} nodes, {self.edges} edges)"

    def private(self) -> Graph:
        """The same graph and shared work for one estimator, with an `adjacency` of its own."""
        twin = object.__new__(Graph)
        twin.indptr, twin.indices, twin.n, twin.nodes = self.indptr, self.indices, self.n, self.nodes
        twin.memo = self.memo.for_another_user()
        return twin

    def shared[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """`compute()`, run once for this graph, however many estimators and cells ask for it.

        key: names the step and every option that it depends on. Start it with a name of your own.
        compute: takes no argument. It must depend on the graph and the key alone, never on labels or `rng`.

        The result is shared, so its arrays become read-only. In a sweep, every estimator that uses the
        step is charged its time.

        >>> import lpmsim
        >>> graph = lpmsim.Graph.from_edges(3, [0, 1], [1, 2])
        >>> graph.shared(("my walks", 2), lambda: graph.adjacency @ graph.degrees)
        array([2., 2., 2.])
        """
        return self.memo.get(key, compute)

    @cached_property
    def adjacency(self) -> csr_array:
        """The float64 adjacency matrix. It is a copy: writing into it does not change the graph."""
        from scipy.sparse import csr_array

        width = np.int32 if len(self.indices) < 2**31 else np.int64
        parts = np.ones(len(self.indices)), self.indices.astype(width), self.indptr.astype(width)
        return csr_array(parts, shape=(self.n, self.n))

    @property
    def degrees(self) -> np.ndarray:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def sources(self) -> np.ndarray:
        """The node whose neighbour each of `indices` is."""
        return _rows(self.indptr)

    @property
    def edges(self) -> int:
        return len(self.indices) // 2

    @property
    def bits(self) -> np.ndarray:
        """The adjacency matrix as n x ceil(n / 64) uint64: column j is bit j % 64 of word j // 64."""
        return self.shared("bits", self._pack)

    @property
    def traversal(self) -> Traversal:
        return self.shared("traversal", self._traverse)

    @property
    def component_of(self) -> np.ndarray:
        """Each node's connected component (int32), numbered from 0 in order of their first nodes."""
        return self.traversal.component_of

    @property
    def components(self) -> int:
        return len(self.traversal.bounds) - 1

    def in_traversal_order(self) -> Graph:
        return self._renumbered(self.traversal.order)

    def renumbered(self, order: np.ndarray) -> Graph:
        """The same graph with node `order[i]` called i."""
        order = node_numbers(order, self.n)
        if len(order) != self.n or np.count_nonzero(np.bincount(order)) != self.n:
            raise InputError(f"the order should hold each of the {self.n:,} nodes once")
        return self._renumbered(order)

    def _renumbered(self, order: np.ndarray) -> Graph:
        indptr, indices = np.empty_like(self.indptr), np.empty_like(self.indices)
        renumber(self.indptr, self.indices, order, indptr, indices)
        return Graph.trusted(indptr, indices)

    def _pack(self) -> np.ndarray:
        bits = np.zeros((self.n, -(-self.n // 64)), np.uint64)
        set_bits(self.indptr, self.indices, bits)
        return bits

    def _traverse(self) -> Traversal:
        depth, order = np.empty(self.n, np.uint32), np.empty(self.n, np.int32)
        search(self.indptr, self.indices, read_only(np.arange(self.n, dtype=np.int32)), depth, order)
        component_of = np.empty(self.n, np.int32)
        bounds, deepest = mark_components(depth, order, component_of)
        return Traversal(order, bounds, component_of, deepest)
