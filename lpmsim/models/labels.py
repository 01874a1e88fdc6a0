"""The labels and covariates of every graph model, and the parameters that shape them."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from lpmsim.core.declarations import NonNegative, Probability, Values
from lpmsim.core.graph import Graph
from lpmsim.models.latent import checked_function

Noise = Literal["gaussian", "laplace", "student"]
Effect = Annotated[float, Field(ge=-1e6, le=1e6)]
Signal = Callable[..., np.ndarray] | None

_TASKS_WITHOUT_LABELS = ("graphon", "links", "communities")
_OF_COVARIATES = ("covariate_effect", "covariate_correlation", "neighbour_effect")


@dataclass(frozen=True)
class Labelling:
    """y = peer_effect P y + latent_effect g + covariate_effect u + neighbour_effect P u + noise.

    g is a function of the latent variables, u is the sum of the p covariates over sqrt(p), and P takes
    the mean over a node's neighbours.
    """

    sigma2: NonNegative = 0.5
    noise: Noise = "gaussian"
    shared_noise: Probability = 0.0
    latent_effect: Effect = 1.0
    covariates: Annotated[int, Field(ge=0, le=1000)] = 0
    covariate_effect: Effect = 1.0
    covariate_correlation: Annotated[float, Field(ge=-1, le=1)] = 0.0
    neighbour_effect: Effect = 0.0
    peer_effect: Annotated[float, Field(ge=-0.99, le=0.99)] = 0.0

    @classmethod
    def among(cls, parameters: Values) -> Labelling:
        return cls(**{name: parameters[name] for name in LABEL_PARAMETERS if name in parameters})

    @property
    def uses_edges(self) -> bool:
        return bool(self.shared_noise or self.neighbour_effect or self.peer_effect)

    def memory(self, n: int, edges: float) -> float:
        return 32.0 * n * self.covariates + (40 * edges if self.uses_edges else 0)

    def draw(self, rng: np.random.Generator, g: np.ndarray, graph: Any = None) -> dict[str, Any]:
        """A Sample's `labels`, `f` and `covariates`. The graph is needed only if it `uses_edges`."""
        f, noise, covariates = self.latent_effect * g, _unit_noise(rng, self.noise, len(g)), None
        if self.covariates or self.shared_noise:
            covariate_rng, shared_rng = rng.spawn(2)
        if self.covariates:
            covariates = self._covariates(covariate_rng, g)
            u = covariates.sum(axis=1) / math.sqrt(self.covariates)
            f = f + self.covariate_effect * u
            if self.neighbour_effect:
                f += self.neighbour_effect * _neighbour_means(graph.private(), u)
        if self.shared_noise:
            shocks = _unit_noise(shared_rng, self.noise, len(g))
            pooled = (shocks + graph.private().adjacency @ shocks) / np.sqrt(graph.degrees + 1)
            noise = math.sqrt(1 - self.shared_noise) * noise + math.sqrt(self.shared_noise) * pooled
        if self.peer_effect:
            f, noise = (_equilibrium(graph.private(), self.peer_effect, each) for each in (f, noise))
        return {"labels": f + math.sqrt(self.sigma2) * noise, "f": f, "covariates": covariates}

    def _covariates(self, rng: np.random.Generator, g: np.ndarray) -> np.ndarray:
        own = rng.standard_normal((self.covariates, len(g))).T  # a further column leaves the others alone
        if not self.covariate_correlation or np.ptp(g) == 0:
            return own
        r = self.covariate_correlation
        return r * ((g - g.mean()) / g.std())[:, None] + math.sqrt(1 - r * r) * own


LABEL_PARAMETERS = tuple(each.name for each in fields(Labelling))


def takes_label_parameters[Function: Callable[..., Any]](model: Function) -> Function:
    """Spell out a model's `**labelling` in its signature, where studies look for parameters."""
    signature = inspect.signature(model)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    added = [
        inspect.Parameter(
            each.name, inspect.Parameter.KEYWORD_ONLY, default=each.default, annotation=each.type
        )
        for each in fields(Labelling)
    ]
    model.__dict__["__signature__"] = signature.replace(parameters=own + added)
    model.__annotations__ |= {each.name: each.annotation for each in added}
    return model


def ignored_by_labels(parameters: Values, task: str, of_g: tuple[str, ...] = ("signal",)) -> dict[str, str]:
    """The label parameters that have no effect here, each with the reason. `of_g` are those that set g."""
    if task in _TASKS_WITHOUT_LABELS:
        return dict.fromkeys([*LABEL_PARAMETERS, *of_g], f"in the {task} task, which has no labels")
    ignored: dict[str, str] = {}
    if not parameters["covariates"]:
        ignored |= dict.fromkeys(_OF_COVARIATES, "without covariates")
    if not parameters["sigma2"]:
        ignored |= dict.fromkeys(["noise", "shared_noise"], "when sigma2 = 0")
    if not (parameters["latent_effect"] or parameters["covariate_correlation"]):
        ignored |= dict.fromkeys(of_g, "when latent_effect = 0")
    return ignored


def signal_of_positions(signal: Signal, positions: np.ndarray) -> np.ndarray:
    """g: the plug-in's values, or a sine wave along the first coordinate."""
    if signal is not None:
        return checked_function(signal, "signal")(positions)
    return np.sin(2 * math.pi * positions[:, 0])


def signal_of_classes(signal: Signal, classes: np.ndarray, k: int) -> np.ndarray:
    """g: the plug-in's values, or evenly spaced class means, which have the sine wave's variance of 1/2."""
    if signal is not None:
        return checked_function(signal, "signal")(classes)
    return (classes - (k - 1) / 2) * math.sqrt(6 / max(k * k - 1, 1))


def _unit_noise(rng: np.random.Generator, noise: Noise, n: int) -> np.ndarray:
    if noise == "laplace":
        return rng.laplace(0, math.sqrt(1 / 2), n)
    if noise == "student":  # 5 degrees of freedom: the fewest that leave a squared error a finite variance
        return math.sqrt(3 / 5) * rng.standard_t(5, n)
    return rng.standard_normal(n)


def _neighbour_means(graph: Graph, values: np.ndarray) -> np.ndarray:
    """0 at an isolated node."""
    return graph.adjacency @ values / np.maximum(graph.degrees, 1)


def _equilibrium(graph: Graph, effect: float, values: np.ndarray) -> np.ndarray:
    """The y with y = effect P y + values. Each step shrinks the error by |effect|, down to rounding."""
    y = values
    for _ in range(math.ceil(math.log(1e-15) / math.log(abs(effect)))):
        y = values + effect * _neighbour_means(graph, y)
    return y
