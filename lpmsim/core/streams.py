"""Random streams, keyed by root seed, replicate and purpose: never by worker or grid point."""

import zlib
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISpawnableSeedSequence


def stream(root: int, purpose: str, replicate: int = 0) -> np.random.Generator:
    seeds: Any = _RememberedSeeds(root, (zlib.crc32(purpose.encode()), replicate))
    return np.random.Generator(np.random.PCG64(seeds))


class _RememberedSeeds(ISpawnableSeedSequence):
    """SeedSequence(root, spawn_key=key), with its slow hashing done once for all of a replicate's cells."""

    def __init__(self, root: int, key: tuple[int, ...]) -> None:
        self._root, self._key, self._children = root, key, 0

    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> np.ndarray:
        return _state(self._root, self._key, n_words, dtype).copy()

    def spawn(self, n_children: int) -> list["_RememberedSeeds"]:
        first, self._children = self._children, self._children + n_children
        return [_RememberedSeeds(self._root, (*self._key, child)) for child in range(first, self._children)]


@lru_cache(maxsize=1024)
def _state(root: int, key: tuple[int, ...], n_words: int, dtype: Any) -> np.ndarray:
    return np.random.SeedSequence(root, spawn_key=key).generate_state(n_words, dtype)
