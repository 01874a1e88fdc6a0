"""Plug-ins written to a folder, and Python run in a process of its own."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import lpmsim

ROOT = Path(lpmsim.__file__).parents[1]


def write(folder, files):
    for name, text in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(dedent(text).encode())
    return folder


def python(*arguments, cwd, **variables):
    """What it prints."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | variables
    done = subprocess.run([sys.executable, *arguments], cwd=cwd, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout
