"""Shards share out a study fairly, and merge to the rows of one run."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lpmsim
from lpmsim import InputError, run_sweep
from lpmsim.engine.plan import make_plan
from lpmsim.engine.shards import take_share
from tests.engine.studies import METHODS, command, rows, study

SIZES = [100, 200, 400, 800, 1600]


@settings(derandomize=True, deadline=None, max_examples=20)
@given(st.integers(1, 30), st.integers(1, 12))
def test_each_cell_has_one_shard_and_the_loads_are_even(seeds, count):
    plan = make_plan(study(["enw-sp"], seeds, {"name": "lpm", "n": SIZES}))
    shares = []
    for index in range(1, count + 1):
        take_share(plan, index, count)
        shares.append(plan.share)
    assert (np.sum(shares, axis=0) == 1).all()
    work = np.square(SIZES)
    loads = [share.sum(axis=0) @ work for share in shares]
    assert max(loads) <= np.mean(loads) + work.max()


def test_shards_merge_as_they_arrive_and_the_result_extends(tmp_path):
    tables = study(seeds=4)
    shards = [run_sweep(tables, tmp_path / str(k), workers=1, shard=f"{k}/3").folder for k in (1, 2, 3)]
    assert sum(len(rows(shard)) for shard in shards) == 16

    result = command("merge", shards[1], "--out", tmp_path / "all")
    assert "2 of 3 shards are missing or unfinished: 1,3" in result.stderr
    assert "unfinished" in lpmsim.load(tmp_path / "all").progress()
    lpmsim.merge(shards[:2], tmp_path / "all")
    merged = lpmsim.merge(shards[2:], tmp_path / "all")
    clean = rows(run_sweep(tables | {"seeds": 5}, tmp_path / "clean", workers=1))
    assert merged.progress() is None
    assert rows(merged) == [row for row in clean if row["seed"] < 4]

    assert command("sweep", tmp_path / "all", "--seeds", 5, "--workers", 1).returncode == 0
    assert rows(lpmsim.merge(shards, tmp_path / "all")) == clean
    assert len(rows(run_sweep(shards[0]))) < 16  # a shard resumes as a shard

    with pytest.raises(InputError, match="holds shard 1/3, and this is shard 2/3"):
        run_sweep(tables, shards[0], shard="2/3")
    for change, cause in [({"seed": 1}, "root seeds"), ({"seeds": 2}, "grids, seeds or N")]:
        other = run_sweep(tables | change, tmp_path / cause, workers=1, shard="1/3").folder
        with pytest.raises(InputError, match=f"do not belong together: their {cause}"):
            lpmsim.merge([shards[1], other], tmp_path / "mixed")
    with pytest.raises(InputError, match="not a shard"):
        lpmsim.merge([tmp_path / "clean"], tmp_path / "mixed")
    assert not (tmp_path / "mixed").exists()


def test_a_precision_target_in_shards_even_if_one_is_empty(tmp_path):
    tables = study(["gnw"], {"rse": 0.15, "min": 4, "max": 200}, {"name": f"{METHODS}:ring", "n": [10, 100]})
    shards = [run_sweep(tables, tmp_path / str(k), workers=1, shard=f"{k}/3").folder for k in (1, 2, 3)]
    merged = lpmsim.merge(shards, tmp_path / "all")
    assert rows(merged) == rows(run_sweep(tables, tmp_path / "clean", workers=1))
    assert merged.progress() is None
    assert merged.manifest.shards.complete == [1, 2, 3]
    with pytest.raises(InputError, match="is a shard"):
        lpmsim.merge(shards, shards[2])


@pytest.mark.parametrize("shard", ["0/3", "4/3", "1", "a/b", "1/0"])
def test_a_shard_is_k_of_n(shard, tmp_path):
    with pytest.raises(InputError, match="K from 1 to N"):
        run_sweep(study(), tmp_path, shard=shard)


def test_shards_that_were_extended_merge_to_a_finished_run(tmp_path):
    model = {"name": "lpm", "n": [30, 40, 50]}
    for seeds in (1, 2):  # the second study shares out the first replicate differently
        shards = [run_sweep(study(["gnw"], seeds, model), tmp_path / k, 1, shard=f"{k}/2") for k in "12"]
    assert sum(len(shard.table) for shard in shards) > 6
    merged = lpmsim.merge([shard.folder for shard in shards], tmp_path / "all")
    assert (len(merged.table), merged.progress()) == (6, None)
