"""Small studies, and ways to run and compare them."""

import json
import subprocess
import sys
import time
from pathlib import Path

import lpmsim

METHODS = Path(__file__).with_name("methods.py")
COMMAND = [sys.executable, "-m", "lpmsim"]


def method(name, **options):
    return {"name": f"{METHODS}:{name}", **options}


def study(estimators=("gnw", "mean"), seeds=3, model=None, **keys):
    model = model or {"name": "lpm", "n": 40, "h_g": [0.1, 0.3]}
    return {"seeds": seeds, "estimators": list(estimators), "model": model, **keys}


def rows(run):
    """Everything but the timings."""
    run = lpmsim.load(run) if isinstance(run, Path) else run
    found = run.table.drop_columns("seconds").to_pylist()
    return sorted(found, key=lambda row: (row["point"], row["seed"], row["estimator"]))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value)


def saved(tables, folder):
    path = folder / "study.toml"
    path.write_text("".join(f"{key} = {as_toml(value)}\n" for key, value in tables.items()))
    return path


def command(*arguments, **options):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, **options)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
