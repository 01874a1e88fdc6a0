"""The latent position model, with edges sampled exactly in time proportional to nodes plus edges."""

import math
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from lpmsim.core.declarations import Size, Values, model
from lpmsim.core.errors import InputError
from lpmsim.core.graph import Graph
from lpmsim.core.matrices import require_dense
from lpmsim.core.options import SEED, NonNegative, Positive, checked_options
from lpmsim.core.sample import Sample
from lpmsim.geometry.points import distances_between, kd_tree
from lpmsim.kernels import edges as kernels
from lpmsim.models.designs import Design, DesignOption, design_of, unit_ball_volume
from lpmsim.models.functions import FunctionOption, Link, LinkOption, function_of, link_of
from lpmsim.smoothing.nadaraya_watson import nadaraya_watson

MAX_CANDIDATES = 2 * 10**9
_BATCH = 2**18  # pairs between returns to Python
_ALWAYS_ALL_PAIRS = 1000  # nodes
_MOST_NODES_FOR_ALL_PAIRS = 50_000

# The square roots of the bins' lower edges, which rise to 1.
_BIN_EDGES = np.sqrt(
    (np.arange(kernels.LAST_BIN - 4096, kernels.LAST_BIN + 1) << kernels.BIN_SHIFT).view(float)
)

Probabilities = Callable[[np.ndarray], np.ndarray]  # of pairs of nodes, 2 x k


def edge_probabilities(
    positions: np.ndarray, design: Design, link: Link, alpha: float, h_g: float
) -> np.ndarray:
    """The n x n matrix of expectations, with a zero diagonal."""
    n = len(positions)
    require_dense(n, "a dense theta", "use the positions and the link")
    theta = np.empty((n, n))
    step = max(1, 2**16 // n)
    for start in range(0, n, step):
        rows = slice(start, start + step)
        theta[rows] = alpha * link.K(
            distances_between(positions[rows, None], positions, design.circular) / h_g
        )
    np.fill_diagonal(theta, 0)
    return theta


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

    def probabilities(pairs: np.ndarray) -> np.ndarray:
        ends = positions.take(pairs, axis=0)
        return alpha * link.K(distances_between(ends[0], ends[1], design.circular) / h_g)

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
            return _by_tree(rng, centred / span, bounds, probabilities)
    return _by_all_pairs(rng, centred / span, bounds, probabilities)


def _key(rng: np.random.Generator) -> np.uint64:
    return np.uint64(rng.bit_generator.random_raw())


def _by_all_pairs(
    rng: np.random.Generator, scaled: np.ndarray, bounds: np.ndarray, probabilities: Probabilities
) -> Graph:
    n, key = len(scaled), _key(rng)
    coordinates = np.ascontiguousarray(scaled.T)
    bits = np.zeros((n, (n + 63) // 64), np.uint64)
    step = max(1, 4 * _BATCH // n)
    for first in range(0, n, step):
        pairs, uniforms = kernels.sample_rows(coordinates, bounds, key, first, min(first + step, n), bits)
        if len(uniforms):
            kernels.set_pairs(bits, pairs, uniforms < probabilities(pairs))
    kernels.mirror(bits)
    return Graph.from_bits(bits)


def _by_tree(
    rng: np.random.Generator, scaled: np.ndarray, bounds: np.ndarray, probabilities: Probabilities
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
            joined = pairs[:, :undecided][:, uniforms[:undecided] < probabilities(pairs[:, :undecided])]
            edges[:, count : count + joined.shape[1]] = joined
            count += joined.shape[1]
    return Graph.from_edges(len(order), edges[0, :count], edges[1, :count])


MAX_NODES = 10**7
MAX_DIMENSION = 32
MAX_NODES_PAST_8_DIMENSIONS = 50_000  # there, no tree spares many pairs
MAX_EDGES = 5 * 10**8

Fraction = Annotated[float, Field(gt=0, le=1)]
Point = Annotated[list[float], BeforeValidator(lambda x: [x] if isinstance(x, int | float) else x)]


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
    return Size(n, edges, coordinates, memory=20 * edges + (100 + 40 * coordinates) * n)


def _nodes(
    position_rng: np.random.Generator, noise_rng: np.random.Generator, design: Design, parameters: Values
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Positions, noiseless labels and labels."""
    n = parameters["n"]
    positions = design.draw(position_rng, n)
    if parameters["x"] is not None:
        positions[-1] = design.point(parameters["x"])
    f = function_of(parameters["f"], design, parameters["m"], parameters["a"]).f(positions)
    return positions, f, f + math.sqrt(parameters["sigma2"]) * _unit_noise(noise_rng, parameters["noise"], n)


def _unit_noise(rng: np.random.Generator, noise: str, n: int) -> np.ndarray:
    if noise == "laplace":
        return rng.laplace(0, math.sqrt(1 / 2), n)
    if noise == "student":  # 5 degrees of freedom: the fewest that leave a squared error a finite variance
        return math.sqrt(3 / 5) * rng.standard_t(5, n)
    return rng.standard_normal(n)


def _tau_cv(rng: np.random.Generator, parameters: Values) -> float:
    """The cross-validated bandwidth of Gaussian averaging on true positions: a median over pilot samples."""
    design, taus = _design(parameters), []
    for _ in range(min(25, max(3, 50_000 // parameters["n"]))):
        positions, _f, labels = _nodes(rng, rng, design, parameters)
        taus.append(nadaraya_watson(positions, labels, circular=design.circular, kernel="gaussian").tau)
    return float(np.median(taus))


@model(settle=_settle, size=_size, quantities={"tau_cv": _tau_cv})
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
    sigma2: NonNegative = 0.5,
    noise: Literal["gaussian", "laplace", "student"] = "gaussian",
    x: Point | None = None,
) -> Sample:
    """Latent position model: nodes at distance r are joined with probability alpha K(r / h_g).

    Labels are f(position) plus noise of variance sigma2. With `x`, the last node sits there and is the
    only one scored.
    """
    space, K = design_of(design, d, low, high), link_of(link, link_power)
    about_nodes = {"n": n, "x": x, "f": f, "m": m, "a": a, "sigma2": sigma2, "noise": noise}
    positions, means, labels = _nodes(
        design_rng if fixed_design else rng, rng.spawn(1)[0], space, about_nodes
    )
    return Sample(
        graph=sample_edges(rng, positions, space, K, alpha, h_g),
        labels=labels,
        f=means,
        positions=positions,
        target=None if x is None else n - 1,
        circular=space.circular,
        theta=partial(edge_probabilities, positions, space, K, alpha, h_g),
    )


def lpm_parameters(**parameters: Any) -> Values:
    """Every parameter of `lpm`: the given ones checked, the others at their defaults."""
    return _settle(checked_options(lpm, parameters, "lpm"))


def sample_lpm(n: int = 500, h_g: float = 0.1, *, seed: int = 0, **parameters: Any) -> Sample:
    """One sample of the `lpm` model, with `.graph`, `.positions`, `.f` and `.labels`.

    It takes all the model's parameters. Under `fixed_design=True`, every seed gives the same positions.
    """
    settled = lpm_parameters(n=n, h_g=h_g, **parameters)
    if math.comb(settled["n"], 2) > MAX_EDGES:
        _size(settled)
    return lpm(np.random.default_rng(SEED.check(seed, "seed")), np.random.default_rng([0, 1]), **settled)
