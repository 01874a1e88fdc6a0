"""A run folder is checked as a whole, grows without loss, and survives a kill at any step."""

import json
import shutil
from itertools import count
from pathlib import Path

import pandas
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import lpmsim
from lpmsim import InputError, run_sweep
from lpmsim.engine import ledger, store
from lpmsim.engine.extension import manifest_of
from lpmsim.engine.plan import make_plan
from lpmsim.engine.sweep import Sweep
from tests.engine.studies import command, method, rows, study
from tests.engine.test_own_tasks import own

FORMAT_1 = Path(__file__).parents[1] / "results" / "format-1"


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return run_sweep(study(), tmp_path_factory.mktemp("original"), workers=1).folder


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


@pytest.fixture(params=["current", "format-1"])
def any_folder(request, original, tmp_path):
    return shutil.copytree(original if request.param == "current" else FORMAT_1 / "graphon", tmp_path / "run")


def first_part(folder):
    return min((folder / "results").glob("*.parquet"))


def published(folder):
    return {path.name: path.read_bytes() for path in (folder / "results").iterdir()}


@pytest.mark.parametrize(
    "name",
    ["part-000001 (conflicted copy).parquet", "part-000099.parquet", "old/part-000001.parquet", "backup"],
)
def test_a_copied_part_is_named(any_folder, name):
    copy = any_folder / "results" / name
    copy.parent.mkdir(exist_ok=True)
    shutil.copy(first_part(any_folder), copy)
    with pytest.raises(InputError, match="vouches") as refusal:
        lpmsim.load(any_folder)
    assert str(copy) in str(refusal.value)


def test_a_part_of_another_run_or_an_edited_one_is_named(folder, tmp_path):
    ours = pq.read_table(first_part(folder))
    shutil.copy(
        first_part(run_sweep(study(seed=1), tmp_path / "other", workers=1).folder), first_part(folder)
    )
    with pytest.raises(InputError, match="another run"):
        lpmsim.load(folder)
    pq.write_table(pa.concat_tables([ours, ours]), first_part(folder))
    with pytest.raises(InputError, match="edited"):
        run_sweep(study(), folder)


def test_newer_parts_beside_an_older_manifest_are_refused(folder):
    older = (folder / "run.json").read_bytes()
    run_sweep(study(["enw-sp"]), folder, workers=1)
    (folder / "run.json").write_bytes(older)
    with pytest.raises(InputError, match=r"newer than run\.json"):
        lpmsim.load(folder)


def test_a_deleted_part_is_computed_again_and_other_files_are_kept(folder):
    before = rows(folder)
    first_part(folder).unlink()
    (folder / "results" / ".DS_Store").write_text("x")
    assert lpmsim.load(folder).progress()
    assert rows(run_sweep(study(), folder, workers=1)) == before
    assert rows(run_sweep(study(), folder, workers=1, redo="gnw")) == before
    assert (folder / "results" / ".DS_Store").exists()


@pytest.mark.parametrize(("content", "message"), [('{"format": 999}', "newer lpmsim"), ("{", "damaged")])
def test_a_manifest_that_cannot_be_used(tmp_path, content, message):
    (tmp_path / "run.json").write_text(content)
    with pytest.raises(InputError, match=message):
        lpmsim.load(tmp_path)


def test_a_week_of_writes_leaves_few_parts_that_never_change(tmp_path, monkeypatch):
    now, seen = 0, {}
    monkeypatch.setattr(store.time, "monotonic", lambda: now)
    with store.writing(tmp_path) as writer:
        writer.save(manifest_of(make_plan(study())))
        for number in range(300):
            now += 2016
            writer.add(pa.table({"seed": [number]}), lacks=[], replaces=False)
            if number % 10 == 0:
                assert seen.items() <= (seen := published(tmp_path)).items()
                assert sum(part.count() for part in writer.parts()) == number + 1
        writer.close()
    assert pandas.read_parquet(tmp_path / "results")["seed"].to_list() == list(range(300))
    assert len(published(tmp_path)) < 100


def test_a_new_metric_extends_a_run(folder, tmp_path):
    more = study(seeds=4, metrics=[own("worst")])
    assert rows(run_sweep(more, folder, workers=1)) == rows(run_sweep(more, tmp_path / "clean", workers=1))
    assert len({str(pq.read_schema(path).remove_metadata()) for path in (folder / "results").iterdir()}) == 1

    without = rows(run_sweep(study(seeds=5), folder, workers=1))
    assert {row["seed"] for row in without if row["worst"] is None} == {4}
    assert None not in run_sweep(more | {"seeds": 5}, folder, workers=1).table["worst"].to_pylist()


def test_a_broken_metric_costs_no_row_and_can_be_mended(folder):
    before = rows(folder)
    after = rows(run_sweep(study(metrics=[{"name": own("broken"), "label": "worst"}]), folder, workers=1))
    assert after == [row | {"worst": None} for row in before]
    assert run_sweep(study(metrics=[own("worst")]), folder, workers=1).table["worst"].null_count == 0


def test_a_parameter_that_a_release_adds_extends_a_run(folder):
    before = rows(folder)
    with store.writing(folder) as writer:
        older = writer.manifest.model_copy(deep=True)
        del older.parameters["noise"], older.parameters["fallback"], older.task.fixed["fallback"]
        older.models["lpm"].parameters.remove("noise")
        older.task.options.remove("fallback")
        tables = [part.read().drop_columns(["noise", "fallback"]) for part in writer.parts()]
        writer.rewrite(older, [store.Piece(table, []) for table in tables])
    seconds = lpmsim.load(folder).table["seconds"]
    assert rows(run := run_sweep(study(), folder, workers=1)) == before
    assert run.table["seconds"] == seconds


def test_renaming_and_dropping_compute_nothing(folder):
    before = lpmsim.load(folder).table.to_pandas().set_index("estimator")["seconds"]
    swapped = study([{"name": "gnw", "label": "mean"}, {"name": "mean", "label": "the mean"}])
    after = run_sweep(swapped, folder).table.to_pandas().set_index("estimator")["seconds"]
    assert (list(after["mean"]), list(after["the mean"])) == (list(before["gnw"]), list(before["mean"]))

    for _ in range(2):
        run = run_sweep(folder, drop=["the mean"])
    assert run.table["seconds"].to_pylist() == list(before["gnw"])
    assert list(run_sweep(folder).manifest.variants) == ["mean"]
    assert len(pandas.read_parquet(folder / "removed")) == 6
    with pytest.raises(InputError, match="to drop"):
        run_sweep(folder, drop=["gwn"])


def test_rows_that_all_failed_give_way_to_a_fix(tmp_path):
    run_sweep(study([method("raises", label="mine")], 1, seed=1), tmp_path, workers=1)
    run_sweep(study(["mean", method("raises", label="mine")], 1), tmp_path, workers=1)
    run = run_sweep(study(["mean", method("jittered", label="mine")], 1), tmp_path, workers=1)
    assert run.table["status"].to_pylist() == ["ok"] * 4
    assert pandas.read_parquet(tmp_path / "removed")["status"].to_list() == ["failed"] * 4


def test_one_of_several_models_can_be_redone_or_dropped(folder):
    first, before = study()["model"], rows(folder)
    run_sweep(study(model=[first, {"name": "lpm", "label": "other", "n": 30}]), folder, workers=1)
    changed = study(model=[first, {**method("ring"), "label": "other"}])
    with pytest.raises(InputError, match="--redo other"):
        run_sweep(changed, folder)
    assert set(run_sweep(changed, folder, workers=1, redo=["other"]).table["n"].to_pylist()) == {40, 12}
    assert rows(run_sweep(changed, folder, drop=["other"])) == before


def test_the_hint_to_redo_is_valid_shell(tmp_path):
    run_sweep(study([method("jittered", label="my est")], 1), tmp_path, workers=1)
    with pytest.raises(InputError, match="--redo 'my est' "):
        run_sweep(study([method("jittered", label="my est", scale=2)], 1), tmp_path)


class Killed(BaseException):
    pass


def in_process(monkeypatch, cells=None):
    """Compute cells here, each stored at once, and stop as Ctrl-C would after so many."""
    from lpmsim.engine.worker import Batch, Worker

    def compute(plan, book, recorder, *others):
        worker = Worker()
        worker._plan = plan
        work = book.next_work()
        for index in range(len(work.cells))[:cells]:
            recorder.add([worker.run(Batch(work.cells[index, None], work.missing[index, None])).rows])
        if book.outlook()[0]:
            raise KeyboardInterrupt

    monkeypatch.setattr(ledger, "FLUSH_SECONDS", -1)
    monkeypatch.setattr("lpmsim.engine.sweep.compute", compute)


def test_an_interrupted_redo_resumes(folder, monkeypatch):
    before = rows(folder)
    in_process(monkeypatch, cells=2)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_sweep(study(), folder, redo=["gnw"])
    assert rows(run_sweep(study(), folder, redo=["gnw"])) == before
    with pytest.raises(KeyboardInterrupt):  # once it is done, the same command starts anew
        run_sweep(study(), folder, redo=["gnw"])


def test_a_migration_survives_a_kill_at_any_step(tmp_path, monkeypatch):
    """A kill is simulated by failing every rename and deletion from some step on."""
    archived = json.loads((FORMAT_1 / "graphon/history/sweep-000001.json").read_text())["study"]
    tables = {"estimators": ["mean"], "model": archived["model"], "seeds": 4, "metrics": [own("worst")]}
    old = {(row["seed"], row["estimator"]): row["mse"] for row in rows(FORMAT_1 / "graphon")}
    in_process(monkeypatch)
    job, replace, rmtree, finished = Sweep.of(tables, tmp_path / "run"), Path.replace, shutil.rmtree, None

    for last in count():
        rmtree(job.folder, ignore_errors=True)
        shutil.copytree(FORMAT_1 / "graphon", job.folder)
        steps = count()

        def until_killed(action, steps=steps, last=last):
            def step(*arguments, **options):
                if next(steps) >= last:
                    raise Killed
                return action(*arguments, **options)

            return step

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", until_killed(replace))
            patch.setattr(shutil, "rmtree", until_killed(rmtree))
            try:
                job.run(1, None)
                break
            except Killed:
                pass
        kept = [row for row in rows(job.folder) if row["seed"] < 3]
        assert len(kept) == len(old)
        assert {(row["seed"], row["estimator"]): row["mse"] for row in kept} == pytest.approx(old)
        job.run(1, None)
        assert rows(job.folder) == (finished := finished or rows(job.folder))
        assert len(pandas.read_parquet(job.folder / "results")) == len(old) + 1
    assert last > 20
    assert rows(job.folder) == finished


def test_a_folder_reruns_alone_with_the_rows_of_all_its_studies(tmp_path):
    plug_in = tmp_path / "mine.py"
    plug_in.write_text("def flat(graph, labels, rng):\n    return rng.normal(size=graph.n)\n")
    run_sweep(study(["gnw", f"{plug_in}:flat"], 3), tmp_path / "run", workers=1)
    run_sweep(study(["mean"], 2), tmp_path / "run", workers=1)
    plug_in.unlink()
    moved = shutil.move(tmp_path / "run", tmp_path / "moved")
    (next(Path(moved).glob("sources/*")) / "._mine.py").write_bytes(b"left by a Mac on a memory stick")
    result = command("sweep", moved, "--out", tmp_path / "again", "--workers", 1)
    assert result.returncode == 0, result.stderr
    assert rows(tmp_path / "again") == rows(Path(moved))


def test_a_rerun_follows_renaming_redoing_and_metrics_and_a_changed_study_stands_alone(tmp_path):
    folder, other = tmp_path / "run", {"name": "lpm", "n": 30, "label": "other"}
    first = study(["gnw", method("jittered")], 2, [study()["model"], other], metrics=[own("worst")])
    run_sweep(first, folder, workers=1)
    renamed = [{"name": "gnw", "label": "neighbours"}, method("jittered", scale=2)]
    run_sweep(study(renamed, 1, [study()["model"], other | {"n": 20}]), folder, 1, redo=["jittered"])
    assert rows(run_sweep(folder, tmp_path / "again", workers=1)) == rows(folder)
    replayed = command("replay", folder, "--at", "n=30", "--seed", 1)
    assert "neighbours: mse" in replayed.stdout
    assert "as stored" in replayed.stdout

    Sweep.of(folder, tmp_path / "changed", overrides=["seed=1"]).run(1, None)
    assert len(rows(tmp_path / "changed")) == 3 * 2


def test_infinite_options_and_a_new_live_function_do_not_upset_a_folder(tmp_path):
    def capped(graph, labels, rng, *, cap=float("inf"), fill=float("nan"), least=0):
        return [min(cap, max(least, 1))] * graph.n

    model = {"name": "lpm", "n": 30, "f": lambda positions: positions[:, 0]}
    entry = {"name": capped, "least": [-float("inf"), 2]}
    run_sweep(study([entry], 1, model), tmp_path / "run", workers=1)
    run = run_sweep(study([entry, lambda graph, labels, rng: labels], 1, model), tmp_path / "run", workers=1)
    assert run.table["status"].to_pylist() == ["ok"] * 3
    assert rows(run_sweep(run.folder, tmp_path / "again", workers=1)) == rows(run)


def test_redoing_the_only_model_frees_its_estimators_and_a_studys_drop_is_checked(folder):
    changed = study([{"name": "mean", "label": "gnw"}], 1)
    assert len(run_sweep(changed, folder, workers=1, redo=["lpm"]).table) == 2
    with pytest.raises(InputError, match="to drop 'gwn'"):
        run_sweep(study(drop=["gwn"]), folder)


def test_a_new_models_parameter_cannot_take_a_column_from_the_stored_task(folder):
    def levelled(rng, *, level: float = 2.0):
        return lpmsim.sample_lpm(n=30)

    with pytest.raises(InputError, match="the column level would hold both"):
        run_sweep(study(model=[study()["model"], {"name": levelled}]), folder)
