"""The live function in format-2/models. Do not edit its code: its fingerprint is stored there."""

import dataclasses
import enum
import functools
from typing import NamedTuple

import numpy as np

type Strength = float


class Centre(enum.Enum):
    MEAN = "mean"
    MEDIAN = "median"


class Bounds(NamedTuple):
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Prior:
    draws: np.ndarray
    bounds: Bounds = Bounds(-1, 1)  # noqa: RUF009

    def centre(self):
        return np.clip(self.draws.mean(), *self.bounds)


@functools.cache
def average(centre):
    return np.nanmean if centre is Centre.MEAN else np.nanmedian


def towards(prior):
    def shrunk(graph, labels, rng, *, strength: Strength = 0.5, centre: Centre = Centre.MEAN):
        level = strength * prior.centre() + (1 - strength) * average(centre)(labels)
        return level + 0.01 * rng.normal(size=graph.n)

    return shrunk


shrunk = towards(Prior(np.arange(4) / 8))
