import zlib

import numpy as np

from lpmsim.core.replicate import stream


def test_streams_and_their_children_are_those_of_seed_sequence():
    for _ in range(2):
        ours = stream(7, "model", 3)
        numpys = np.random.default_rng(np.random.SeedSequence(7, spawn_key=(zlib.crc32(b"model"), 3)))
        draws = [[each.random() for each in (rng, *rng.spawn(2), *rng.spawn(1))] for rng in (ours, numpys)]
        assert draws[0] == draws[1]
        assert len(set(draws[0])) == 4


def test_each_key_has_its_own_stream():
    keys = [(root, purpose, seed) for root in (0, 1) for purpose in ("model", "split") for seed in (0, 1)]
    assert len({stream(*key).random() for key in keys}) == len(keys)
