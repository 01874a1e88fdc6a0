"""A sweep from start to finish: check, resume, compute what is missing, store. Or only what it would cost."""

import os
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from lpmsim.analysis.run import Run, load
from lpmsim.core.errors import InputError, counted, unknown
from lpmsim.engine.backlog import cell_memory
from lpmsim.engine.dispatch import check_before_start, compute
from lpmsim.engine.extension import Extension
from lpmsim.engine.inspection import Archive, note_revised
from lpmsim.engine.ledger import Ledger, Recorder, Refuted
from lpmsim.engine.local import LocalPool
from lpmsim.engine.manifest import ARCHIVED, FORMAT, History, Record, Shards, records
from lpmsim.engine.plan import Plan, make_plan
from lpmsim.engine.shards import merge_folders, missing_shards, parse_shard, take_share
from lpmsim.engine.store import Part, Piece, Store, open_run, stored_run, writing
from lpmsim.engine.study import StudySource, as_table, label_of, run_folder
from lpmsim.engine.supervisor import WorkerLost
from lpmsim.engine.worker import Batch
from lpmsim.kernels.ahead import compiling_ahead
from lpmsim.machine import environment


def run_sweep(
    study: StudySource,
    out: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    *,
    redo: Collection[str] = (),
    retry_failed: bool = False,
    drop: Collection[str] = (),
    shard: str | None = None,
) -> Run:
    """Compute the rows of a study that a folder lacks, and return the folder as a Run.

    study: a TOML file, a bundled study's name, a run folder, or a dict, which may hold functions.
    out: the run folder. By default runs/NAME, or `study` itself if that is a run folder.
    workers: how many cells run at once. By default, one for each CPU.
    ray: "local" for a private Ray, "auto" or "HOST:PORT" for a cluster, "off" for local processes.
    redo: labels of estimators or models whose stored rows are set aside and computed again.
    retry_failed: the same for this study's failed rows.
    drop: labels of estimators or models to leave out, and to take out of the folder.
    shard: "K/N", to compute only the K-th of N shares. `merge` joins them.

    >>> study = {"seeds": 3, "estimators": ["mean"], "model": {"name": "lpm", "n": [50, 100]}}
    >>> len(run_sweep(study, "runs/small", workers=1).table)
    6
    """
    redo, drop = ([labels] if isinstance(labels, str) else list(labels) for labels in (redo, drop))
    job = Sweep.of(study, out, redo=redo, retry_failed=retry_failed, drop=drop, shard=shard)
    job.run(workers, ray)
    return load(job.folder)


def merge(folders: Iterable[str | os.PathLike[str]], out: str | os.PathLike[str]) -> Run:
    """Join the folders of a study's shards into one run, and say which shards it still lacks.

    folders: the `out` of each sweep that had a `shard`. They are left as they are.
    out: a new folder, or that of an earlier merge.

    >>> study = {"seeds": 4, "estimators": ["mean"], "model": {"name": "lpm", "n": 50}}
    >>> halves = [run_sweep(study, f"half-{k}", workers=1, shard=f"{k}/2").folder for k in (1, 2)]
    >>> len(merge(halves, "whole").table)
    4
    """
    if missing := missing_shards(merge_folders(folders, Path(out).expanduser())):
        print(missing, file=sys.stderr)
    return load(out)


@dataclass(frozen=True)
class Sweep:
    """A plan, its folder, and what is to be done about the rows that are there."""

    plan: Plan
    folder: Path
    redo: Collection[str] = ()
    retry_failed: bool = False
    shards: Shards | None = None
    copied: Path | None = None  # the run folder that it reruns as it is, if that is another

    @classmethod
    def of(
        cls,
        study: StudySource,
        out: str | os.PathLike[str] | None,
        *,
        overrides: Collection[str] = (),
        redo: Collection[str] = (),
        retry_failed: bool = False,
        drop: Collection[str] = (),
        shard: str | None = None,
    ) -> Sweep:
        share = None if shard is None else parse_shard(shard)
        with compiling_ahead():
            plan, source = make_plan(study, overrides, drop), run_folder(study)
        if source and (own := open_run(source)[0].shards) and own.index:
            share = share or (own.index, len(own.rows))
        elif share and out is None:
            out = Path("runs", f"{plan.study.name}-shards", f"{share[0]}-of-{share[1]}")
        folder = Path(out or source or Path("runs", plan.study.name)).expanduser()
        _check_dropped(plan.study.drop, plan, source or folder)
        unchanged = not (share or overrides or drop)
        copied = source if source and source.resolve() != folder.resolve() and unchanged else None
        shards = take_share(plan, *share) if share else None
        return cls(plan, folder, redo, retry_failed, shards, copied)

    def extension(self) -> Extension:
        stored, parts = stored_run(self.folder)
        if stored and parts and (was := _share_of(stored.shards)) != (now := _share_of(self.shards)):
            raise InputError(
                f"{self.folder} holds {was}, and this is {now}. Give each shard its own --out, and merge them"
            )
        extension = Extension(self.folder, stored, parts, self.plan, self.redo, self.retry_failed)
        extension.manifest.shards = self.shards or (extension.manifest.shards if parts else None)
        return extension

    def run(self, workers: int | None, ray: str | None) -> int:
        """Returns how many of the plan's rows have failed."""
        if self.copied is None:
            return self._run(workers, ray)
        archive = Archive(self.copied)
        note_revised(archive.manifest, self.plan)
        failed, earlier = self._run(workers, ray), 0
        for plan in archive.plans():  # the folder may have rows that its latest study leaves out
            plan.share = archive.cells_of(plan)
            job = Sweep(plan, self.folder)
            if Ledger(plan, job.extension().pieces()).outlook()[0]:
                note_revised(archive.manifest, plan)
                job._run(workers, ray)
                earlier += 1
        if earlier:  # the latest study has the last word on the folder's axes and names
            Sweep(self.plan, self.folder)._run(workers, ray)
        return failed

    def _run(self, workers: int | None, ray: str | None) -> int:
        plan = self.plan
        mode = check_before_start(plan, self.folder, workers, ray)
        with writing(self.folder) as store, redirect_stdout(sys.stderr):  # Ray prints to standard output
            ledger = self._resume(store, self.extension())
            missing, history = ledger.outlook()[0], self._record(mode)
            if ledger.outdated:
                lacking = {name for part in store.parts() for name in part.lacks}
                names = ", ".join(name for name in plan.metrics if name in lacking)
                print(
                    f"note: {counted(ledger.outdated, 'stored row')} will be computed again, to add {names}"
                )
            try:
                if missing:
                    compute(
                        plan,
                        ledger,
                        Recorder(store, plan, ledger),
                        History(self.folder, history),
                        workers,
                        ray,
                    )
                elif history.model_dump(include=ARCHIVED) not in [
                    record.model_dump(include=ARCHIVED) for record in records(self.folder)[:1]
                ]:
                    History(self.folder, history).close(0)
            except Refuted as refuted:
                store.close()
                stored = store.manifest.at_rest()
                self._resume(store, Extension(self.folder, stored, store.parts(), plan, [refuted.label]))
                raise
            except KeyboardInterrupt:  # it may come between two rounds, when the folder would look complete
                store.close()
                ledger.announce(store.manifest)
                store.save(store.manifest)
                raise
            finally:
                store.close()
            store.save(store.manifest.at_rest())
        return ledger.failed

    def _resume(self, store: Store, extension: Extension) -> Ledger:
        """Bring the folder in line with the plan, and find what it has."""
        for label in extension.superseded:
            print(
                f"note: {label} has left the study, but its rows stay. If you renamed it, --drop it",
                file=sys.stderr,
            )
        if extension.changes_rows:
            store.rewrite(extension.manifest, extension.pieces())
        else:
            store.manifest = extension.manifest
        ledger = Ledger(self.plan, _pieces(store.parts(), Ledger.columns(self.plan)))
        ledger.announce(store.manifest)
        store.save(store.manifest)
        return ledger

    def _record(self, mode: str) -> Record:
        """Archive the plug-ins and data, and point out any library that has changed under them."""
        sources = self.plan.sources
        archived = {
            name: bundle.unpack(self.folder / "sources").name for name, bundle in sources.bundles.items()
        }
        packages = sources.packages()
        sweeps = records(self.folder) or records(self.copied or self.folder)
        earlier = {name: version for each in sweeps[::-1] for name, version in each.packages.items()}
        for name, version in packages.items():
            if earlier.get(name, version) != version:
                print(
                    f"note: a plug-in uses {name}, which was {earlier[name]} for stored rows and is now "
                    f"{version}. If that matters, --redo it",
                    file=sys.stderr,
                )
        return Record(
            format=FORMAT,
            study=self.plan.study.tables(),
            sources=archived,
            packages=packages,
            mode=mode,
            driver=environment(),
            started=datetime.now(UTC),
        )


def _pieces(parts: list[Part], columns: list[str]) -> Iterator[Piece]:
    return (Piece(part.read(columns), part.lacks) for part in parts)


def _share_of(shards: Shards | None) -> str:
    return f"shard {shards.index}/{len(shards.rows)}" if shards and shards.index else "a whole study"


def _check_dropped(labels: Collection[str], plan: Plan, folder: Path) -> None:
    if not labels:
        return
    stored = stored_run(folder)[0]
    known = [label_of(as_table(entry)) for entry in [*plan.study.estimators, *plan.study.model]]
    known += stored.models if stored else []
    known += [label for record in records(folder)[:1] for label in record.study.get("drop", [])]
    known += [
        name for label, each in (stored.variants if stored else {}).items() for name in (label, each.family)
    ]
    for label in labels:
        if label not in known and label not in plan.dropped:
            raise unknown("estimator or model to drop", label, known)


PILOT_POINTS = 8
PILOT_REPLICATES = 4  # at most: a worker stops a batch after half a second


@dataclass(frozen=True)
class Forecast:
    missing_rows: int
    stored_rows: int
    workers: int
    pilots: int = 0
    cpu_seconds: float = 0.0
    memory: float = 0.0  # bytes, for the largest cell
    failures: tuple[str, ...] = ()


def forecast(sweep: Sweep, workers: int | None, ray: str | None) -> Forecast:
    plan = sweep.plan
    check_before_start(plan, sweep.folder, workers, ray)
    pool, memory = LocalPool(plan, workers), cell_memory(plan)
    ledger = Ledger(plan, sweep.extension().pieces())
    work = ledger.next_work(whole_round=True)
    capacity = pool.capacity(0)
    workers = workers or capacity.workers
    if not len(work.cells):
        return Forecast(0, ledger.stored, workers)
    # The memory estimate grows with nodes and edges, so it also ranks the points by time.
    cells_at = np.bincount(work.cells % len(plan.points), minlength=len(plan.points))
    ranked = np.array([point for point in np.argsort(memory, kind="stable") if cells_at[point]])
    ranks = np.unique(np.linspace(0, len(ranked) - 1, PILOT_POINTS).round().astype(int))
    ranks = ranks[memory[ranked[ranks]] <= capacity.largest_cell]
    seconds, peak, failures = _run_pilots(plan, pool, ranked[ranks], work.variants)
    per_cell = np.exp(np.interp(np.arange(len(ranked)), ranks, np.log(seconds))) if seconds else np.nan
    cpu_seconds = float((per_cell * cells_at[ranked]).sum())
    largest = max(memory[ranked[-1]], peak)
    return Forecast(
        int(work.missing.sum()), ledger.stored, workers, len(ranks), cpu_seconds, largest, failures
    )


def _run_pilots(
    plan: Plan, pool: LocalPool, points: np.ndarray, variants: np.ndarray
) -> tuple[list[float], int, tuple[str, ...]]:
    """Each point's seconds a cell, the peak memory, and one failure for each estimator that has any."""
    seconds, peak, failures = [], 0, {}
    worker = pool.start()
    try:
        worker.ready.result()
        for point in [*points[:1], *points]:  # the first twice: its first run pays for imports
            cells = point + len(plan.points) * np.arange(PILOT_REPLICATES)
            report = worker.submit(Batch(cells, np.tile(variants, (len(cells), 1)))).result()
            seconds.append(float(np.median(report.cell_seconds)))
            peak = max([peak, *report.peaks.values()])
            for index in report.rows.failures:
                label = plan.variants[report.rows.variant[index]].label
                failures[label] = f"{label} at {plan.describe(point)}: {report.rows.reason[index]}"
            if report.crashed and report.rows.failures:  # each further pilot could take the whole time limit
                return [], peak, tuple(failures.values())
    except WorkerLost as loss:
        return [], peak, (*failures.values(), f"a pilot cell lost its worker ({loss})")
    finally:
        worker.kill()
    return seconds[1:], peak, tuple(failures.values())
