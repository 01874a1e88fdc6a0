"""Measure the sweep engine through the command line: scaling, Ray, and a million cells.

python scripts/benchmark_engine.py [scaling] [million]
"""

import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import psutil

from lpmsim.engine.store import stored_run

LPMSIM = [sys.executable, "-m", "lpmsim"]
MILLION = """
seeds = 1000
estimators = ["gnw", "mean"]
model = { name = "lpm", n = 20, h_g = { from = 0.05, to = 0.5, points = 1000 } }
"""


class Moment(NamedTuple):
    time: float
    driver_cpu: float
    cells: float


@dataclass
class Watched:
    moments: list[Moment] = field(default_factory=list)  # one whenever more rows have been stored
    driver_bytes: int = 0
    seconds: float = 0.0

    def steady(self) -> Moment:
        """From the second write to the last but one, which leaves out start-up and the tail."""
        return Moment(*(last - first for first, last in zip(self.moments[1], self.moments[-2], strict=True)))


def watch(arguments: list[str], out: Path, estimators: int = 1) -> Watched:
    watched, started = Watched(), time.perf_counter()
    driver = psutil.Popen([*LPMSIM, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while driver.poll() is None:
        watched.driver_bytes = max(watched.driver_bytes, driver.memory_info().rss)
        cells = sum(part.count() for part in stored_run(out)[1]) / estimators
        if cells > (watched.moments[-1].cells if watched.moments else 0):
            watched.moments.append(Moment(time.perf_counter(), sum(driver.cpu_times()[:2]), cells))
        time.sleep(0.05 + len(watched.moments) / 100)  # the folder takes longer to read as it grows
    assert driver.returncode == 0, arguments
    watched.seconds = time.perf_counter() - started
    return watched


def scaling(scratch: Path) -> None:
    modes = {"1 worker": ["1"], "2 workers": ["2"], "2 Ray actors": ["2", "--ray", "local"]}
    subprocess.run([*LPMSIM, "sweep", "--seeds", "1", "--out", str(scratch / "warm")], capture_output=True)
    rates = []
    for name, options in modes.items():
        out, seeds = scratch / name, str(20 * int(options[0]))
        steady = watch(["sweep", "--seeds", seeds, "--out", str(out), "--workers", *options], out, 4).steady()
        rates.append(steady.cells / steady.time)
        print(
            f"Figure 6, {name}: {rates[-1]:.0f} cells/s, driver {steady.driver_cpu / steady.time:.2f} cores"
        )
    print(f"2 workers / 1 worker: {rates[1] / rates[0]:.2f}. Ray / laptop: {rates[2] / rates[1]:.2f}")


def million(scratch: Path) -> None:
    out, study = scratch / "million", scratch / "million.toml"
    study.write_text(MILLION)
    sweep = ["sweep", str(study), "--out", str(out)]
    first = watch(sweep, out, 2)
    print(
        f"A million cells: {first.seconds:.0f} s, driver {first.driver_bytes / 2**20:.0f} MB, "
        f"{len(stored_run(out)[1])} parts, {first.steady().cells / first.steady().driver_cpu:,.0f} cells "
        "a second of the driver's CPU"
    )
    print(f"Resuming it, with digest and figure: {watch(sweep, out, 2).seconds:.1f} s")
    print(f"Summarising it: {watch(['summary', str(out)], out, 2).seconds:.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for section in sys.argv[1:] or ["scaling", "million"]:
            {"scaling": scaling, "million": million}[section](Path(folder))
