"""The latent position model, with edges sampled exactly in time proportional to nodes plus edges."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from lpmsim.core.declarations import SEED, NonNegative, Positive, Size, Values, checked_options, model
from lpmsim.core.errors import InputError, NotApplicable
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import PairMatrix
from lpmsim.core.replicate import shared
from lpmsim.core.sample import Sample
from lpmsim.geometry.points import distances_between, kd_tree
from lpmsim.kernels import edges as kernels
from lpmsim.models.labels import LABEL_PARAMETERS, Labelling, ignored_by_labels, takes_label_parameters
from lpmsim.models.latent import (
    Design,
    DesignOption,
    FunctionOption,
    Link,
    LinkOption,
    design_of,
    function_of,
    link_of,
    unit_ball_volume,
)
from lpmsim.smoothing.nadaraya_watson import nadaraya_watson

MAX_NODES = 10**7
MAX_DIMENSION = 32
MAX_NODES_PAST_8_DIMENSIONS = 50_000  # there, no tree spares many pairs
MAX_EDGES = 5 * 10**8
MAX_CANDIDATES = 2 * 10**9
_BATCH = 2**18  # pairs between returns to Python
_ALWAYS_ALL_PAIRS = 1000  # nodes
_MOST_NODES_FOR_ALL_PAIRS = 50_000

# The square roots of the bins' lower edges, which rise to 1.
_BIN_EDGES = np.sqrt(
    (np.arange(kernels.LAST_BIN - 4096, kernels.LAST_BIN + 1) << kernels.BIN_SHIFT).view(float)
)

Fraction = Annotated[float, Field(gt=0, le=1)]
Point = Annotated[list[float], BeforeValidator(lambda x: [x] if isinstance(x, int | float) else x)]


def _chance(
    positions: np.ndarray, design: Design, link: Link, alpha: float, h_g: float, i: np.ndarray, j: np.ndarray
) -> np.ndarray:
    """Of an edge between nodes i and j."""
    return alpha * link.K(
        distances_between(positions.take(i, 0), positions.take(j, 0), design.circular) / h_g
    )


def expected_edges(n: int, design: Design, link: Link, alpha: float, h_g: float) -> float:
    """About the expected number of edges."""
    return alpha * _expected_pairs(n, design, h_g, lambda r: link.K(r / h_g))


def _expected_pairs(n: int, design: Design, h_g: float, chance: Callable[[np.ndarray], np.ndarray]) -> float:
    """About the expected sum of chance(distance) over all pairs, by quadrature."""
    d = design.d
    longest = design.diameter if design.diameter < math.inf else 10 + 2 * math.sqrt(d)
    r = np.geomspace(min(h_g, longest) / 100, longest, 513)
    r[0] = 0
    middles = (r[1:] + r[:-1]) / 2
    shells = unit_ball_volume(d) * np.diff(r**d)
    return min(float((shells * design.pair_density(middles) * chance(middles)).sum()), 1.0) * math.comb(n, 2)


def sample_edges(
    rng: np.random.Generator, positions: np.ndarray, design: Design, link: Link, alpha: float, h_g: float
) -> Graph:
    """Join each pair independently with probability alpha K(distance / h_g)."""
    n, d = positions.shape
    centred = positions if design.circular else positions - design.centre
    span = 2.0 if design.circular else design.diameter
    if span == math.inf:
        span = 2 * distances_between(positions, design.centre).max()

    # The first bin reaches down to 0. It starts so low that it holds fewer pairs than there are nodes.
    edges = _BIN_EDGES[-128 * (n.bit_length() + 1) :]
    radii = 2 * np.arcsin(edges) if design.circular else span * edges
    radii[0] = 0
    bounds = kernels.probability_bounds(link.K(radii / h_g), alpha)

    chance = partial(_chance, positions, design, link, alpha, h_g)
    if n > _ALWAYS_ALL_PAIRS:
        candidates = _expected_pairs(n, design, h_g, lambda r: bounds[radii.searchsorted(r) - 1, 1])
        if candidates > MAX_CANDIDATES:
            raise InputError(
                f"sampling would try about {candidates:.2g} pairs, past the limit of {MAX_CANDIDATES:.0e}: "
                "lower n, or use a link that never rises"
            )
        # Both costs are in units of one pair in the all-pairs sampler.
        tree_cost = 40 * candidates + 200 * 2**d * n
        if math.comb(n, 2) > (tree_cost if n <= _MOST_NODES_FOR_ALL_PAIRS else 40 * candidates):
            return _by_tree(rng, centred / span, bounds, chance)
    return _by_all_pairs(rng, centred / span, bounds, chance)


def _key(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.bit_generator.random_raw())


def _by_all_pairs(
    rng: np.random.Generator, scaled: np.ndarray, bounds: np.ndarray, chance: Callable[..., np.ndarray]
) -> Graph:
    n, key = len(scaled), _key(rng)
    coordinates = np.ascontiguousarray(scaled.T)
    bits = np.zeros((n, (n + 63) // 64), np.uint64)
    step = max(1, 4 * _BATCH // n)
    for first in range(0, n, step):
        pairs, uniforms = kernels.sample_rows(coordinates, bounds, key, first, min(first + step, n), bits)
        if len(uniforms):
            kernels.set_pairs(bits, pairs, uniforms < chance(*pairs))
    kernels.mirror(bits)
    return Graph.from_bits(bits)


def _by_tree(
    rng: np.random.Generator, scaled: np.ndarray, bounds: np.ndarray, chance: Callable[..., np.ndarray]
) -> Graph:
    order, coordinates, cells, boxes = kd_tree(scaled, kernels.LEAF_SIZE)
    tree = order, np.pad(coordinates, [(0, 0), (0, kernels.LEAF_SIZE)]), cells, boxes
    waiting, top = np.zeros((2 * len(cells) + 3, 2), np.int64), 1
    pairs, uniforms = np.empty((2, _BATCH), np.int32), np.empty(_BATCH)
    edges, count = np.empty((2, _BATCH + 16 * len(order)), np.int32), 0  # untouched pages cost nothing
    while top:
        if count + _BATCH > edges.shape[1]:
            found, edges = edges[:, :count], np.empty((2, 2 * count + _BATCH), np.int32)
            edges[:, :count] = found
            del found
        top, count, undecided = kernels.sample_cells(
            tree, bounds, _key(rng), waiting, top, edges, count, pairs, uniforms
        )
        if undecided:
            joined = pairs[:, :undecided][:, uniforms[:undecided] < chance(*pairs[:, :undecided])]
            edges[:, count : count + joined.shape[1]] = joined
            count += joined.shape[1]
    return Graph.from_edges(len(order), edges[0, :count], edges[1, :count])


def _design(parameters: Values) -> Design:
    return design_of(parameters["design"], parameters["d"], parameters["low"], parameters["high"])


def _settle(parameters: Values) -> Values:
    settled = dict(parameters)
    low, high, x = settled["low"], settled["high"], settled["x"]
    if not 1e-6 <= high - low <= 1e6:
        raise InputError(f"low = {low:g} and high = {high:g}: high should exceed low, by 1e-6 to 1e6")
    if settled["d"] > 8 and settled["n"] > MAX_NODES_PAST_8_DIMENSIONS:
        raise InputError(
            f"n = {settled['n']}: past d = 8, the limit is {MAX_NODES_PAST_8_DIMENSIONS:,} nodes"
        )
    if settled["design"] == "circle":
        if settled["d"] > 2:
            raise InputError(f"d = {settled['d']}: the circle has one dimension")
        if settled["f"] in ("sine", "weierstrass") and settled["m"] % 1:
            raise InputError(f"m = {settled['m']:g}: should be a whole number on the circle")
        settled["d"] = 1
    if x is not None:
        design = _design(settled)
        if len(x) != design.d:
            raise InputError(f"x = {x}: should have d = {design.d} coordinates; a grid is [[0.1], [0.5]]")
        if not design.circular and not all(design.low <= coordinate <= design.high for coordinate in x):
            raise InputError(f"x = {x}: should lie between low = {low:g} and high = {high:g}")
    return settled


def _size(parameters: Values) -> Size:
    n, design = parameters["n"], _design(parameters)
    link = link_of(parameters["link"], parameters["link_power"])
    edges = expected_edges(n, design, link, parameters["alpha"], parameters["h_g"])
    if edges > MAX_EDGES:
        raise InputError(f"about {edges:.2g} edges, past the limit of {MAX_EDGES:.0e}: lower n, h_g or alpha")
    coordinates = len(design.centre)
    memory = 20 * edges + (100 + 48 * coordinates) * n + Labelling.among(parameters).memory(n, edges)
    return Size(n, edges, coordinates, memory)


def _ignored(parameters: Values, task: str) -> dict[str, str]:
    ignored = {}
    if parameters["link"] != "power":
        ignored["link_power"] = 'unless link = "power"'
    if parameters["f"] not in ("sine", "weierstrass"):
        ignored["m"] = 'unless f = "sine" or "weierstrass"'
    if parameters["f"] not in ("cusp", "weierstrass"):
        ignored["a"] = 'unless f = "cusp" or "weierstrass"'
    if parameters["design"] not in ("uniform", "ramp"):
        ignored |= dict.fromkeys(["low", "high"], 'unless design = "uniform" or "ramp"')
    return ignored | ignored_by_labels(parameters, task, of_g=("f", "m", "a"))


def _positions(rng: np.random.Generator, design: Design, n: int, x: list[float] | None) -> np.ndarray:
    positions = design.draw(rng, n)
    if x is not None:
        positions[-1] = design.point(x)
    return positions


def _graph(
    rng: np.random.Generator, positions: np.ndarray, design: tuple, link: tuple, alpha: float, h_g: float
) -> Graph:
    """From the plain parameters of the design and the link, which `shared` can compare."""
    return sample_edges(rng, positions, design_of(*design), link_of(*link), alpha, h_g)


def _tau_cv(rng: np.random.Generator, parameters: Values) -> float:
    """The cross-validated bandwidth of Gaussian averaging on true positions: a median over pilot samples."""
    design, labelling, taus = _design(parameters), Labelling.among(parameters), []
    if labelling.uses_edges:
        raise InputError("tau_cv is found before any graph is drawn, so labels cannot depend on the edges")
    function = function_of(parameters["f"], design, parameters["m"], parameters["a"])
    for _ in range(min(25, max(3, 50_000 // parameters["n"]))):
        positions = _positions(rng, design, parameters["n"], parameters["x"])
        labels = labelling.draw(rng, function.f(positions))["labels"]
        taus.append(nadaraya_watson(positions, labels, circular=design.circular, kernel="gaussian").tau)
    return float(np.median(taus))


@model(
    tasks=("regression", "graphon", "links"),
    settle=_settle,
    size=_size,
    ignored=_ignored,
    quantities={"tau_cv": _tau_cv},
    same_graph=("f", "m", "a", *LABEL_PARAMETERS),
)
@takes_label_parameters
def lpm(
    rng: np.random.Generator,
    design_rng: np.random.Generator,
    *,
    n: Annotated[int, Field(ge=2, le=MAX_NODES)] = 500,
    d: Annotated[int, Field(ge=1, le=MAX_DIMENSION)] = 1,
    link: LinkOption = "gaussian",
    link_power: NonNegative = 0.5,
    alpha: Fraction = 1.0,
    h_g: Positive = 0.1,
    design: DesignOption = "uniform",
    low: float = 0.0,
    high: float = 1.0,
    fixed_design: bool = False,
    f: FunctionOption = "sine",
    m: Annotated[float, Field(gt=0, le=1e6)] = 1.0,
    a: Fraction = 0.5,
    x: Point | None = None,
    **labelling: Any,
) -> Sample:
    """Latent position model: nodes at distance r are joined with probability alpha K(r / h_g).

    Labels are f(position) plus noise of variance sigma2. With `x`, the last node sits there and is the
    only one scored.
    """
    space, label_rng = design_of(design, d, low, high), rng.spawn(1)[0]
    positions = _positions(design_rng if fixed_design else rng, space, n, x)
    graph = shared(_graph, rng, positions, (design, d, low, high), (link, link_power), alpha, h_g)
    return Sample(
        graph,
        positions=positions,
        target=None if x is None else n - 1,
        circular=space.circular,
        theta=PairMatrix(n, partial(_chance, positions, space, link_of(link, link_power), alpha, h_g)),
        **Labelling(**labelling).draw(label_rng, function_of(f, space, m, a).f(positions), graph),
    )


def lpm_parameters(**parameters: Any) -> Values:
    """Every parameter of `lpm`, for its theory: the given ones checked, the others at their defaults."""
    settled = _settle(checked_options(lpm, parameters, "lpm"))
    if Labelling.among(settled) != Labelling(settled["sigma2"], settled["noise"]):
        raise NotApplicable("the theory covers only labels that are f(position) plus independent noise")
    return settled


def sample_lpm(n: int = 500, h_g: float = 0.1, *, seed: int = 0, **parameters: Any) -> Sample:
    """One sample of the `lpm` model, with `.graph`, `.positions`, `.f` and `.labels`.

    n: the number of nodes.
    h_g: the length scale of the link.
    seed: sets the random numbers. Under `fixed_design=True`, every seed gives the same positions.
    parameters: the model's others, such as `d`, `link` and `sigma2`.

    >>> sample_lpm(100, 0.2, d=2).positions.shape
    (100, 2)
    """
    settled = _settle(checked_options(lpm, {"n": n, "h_g": h_g, **parameters}, "lpm"))
    if math.comb(settled["n"], 2) > MAX_EDGES:
        _size(settled)
    return lpm(np.random.default_rng(SEED.check(seed, "seed")), np.random.default_rng([0, 1]), **settled)
