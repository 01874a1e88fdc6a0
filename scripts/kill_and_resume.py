"""Kill a sweep's driver at random moments, resume it each time, and compare with a clean run.

python scripts/kill_and_resume.py [KILLS] [SEED]
"""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from lpmsim.engine.store import part_paths, read_rows

SWEEP = [sys.executable, "-m", "lpmsim", "sweep", "figure-6", "--workers", "2"]
SIGNALS = (signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT)


def stored(folder: Path, without: tuple[str, ...] = ()) -> dict[tuple, dict]:
    rows = read_rows(folder).drop_columns(list(without)).to_pylist() if part_paths(folder) else []
    by_key = {(row["point"], row["seed"], row["estimator"]): row for row in rows}
    assert len(by_key) == len(rows), "a row is doubled"
    return by_key


def kill_once(folder: Path, seeds: int, delay: float, number: signal.Signals) -> None:
    arguments = [*SWEEP, "--seeds", str(seeds), "--out", str(folder)]
    driver = psutil.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(delay)
    workers = driver.children(recursive=True)
    assert driver.poll() is None, "the sweep ended before it could be killed"
    driver.send_signal(number)
    driver.wait()
    _, alive = psutil.wait_procs(workers, timeout=3)
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in alive), "a worker is left behind"


def main(kills: int = 20, seed: int = 0) -> None:
    rng = random.Random(seed)
    with tempfile.TemporaryDirectory() as scratch:
        killed, clean = Path(scratch, "killed"), Path(scratch, "clean")
        before: dict[tuple, dict] = {}
        for _ in range(kills):
            delay, number = rng.uniform(0.2, 5.0), rng.choice(SIGNALS)
            kill_once(killed, 10_000, delay, number)
            after = stored(killed)
            assert all(after.get(key) == row for key, row in before.items()), "a row is lost or changed"
            print(f"{number.name} after {delay:.1f} s: {len(after):,} rows", flush=True)
            before = after
        seeds = 1 + max(replicate for _, replicate, _ in before)
        for folder in (killed, clean):
            arguments = [*SWEEP, "--seeds", str(seeds), "--out", str(folder)]
            subprocess.run(arguments, check=True, capture_output=True)
        assert stored(killed, ("seconds",)) == stored(clean, ("seconds",)), (
            "the rows differ from a clean run's"
        )
        print(f"After {kills} kills, all {len(stored(clean)):,} rows equal those of a clean run.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
