"""Laptop mode: workers are child processes on pipes. No Ray, no port, no import of the user's script."""

import ctypes
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from lpmsim.core.errors import InputError
from lpmsim.engine.plan import Plan
from lpmsim.engine.supervisor import WORKER_BYTES, Host, WorkerLost
from lpmsim.engine.worker import Batch, Report
from lpmsim.machine import ONE_THREAD, usable_cpus, usable_memory


class LocalPool:
    def __init__(self, plan: Plan, workers: int | None) -> None:
        self._pickled_plan = pickle.dumps(plan)
        self._memory = usable_memory()
        self._workers = min(workers or usable_cpus(), max(1, int(self._memory[1] // WORKER_BYTES)))

    def capacity(self) -> int:
        return self._workers

    def largest_cell(self) -> float:
        return self._memory[0]

    def start(self) -> "LocalHandle":
        return LocalHandle(self._pickled_plan, self._memory)


class LocalHandle:
    def __init__(self, pickled_plan: bytes, memory: tuple[float, float]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lpmsim.engine.local", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,  # Ctrl-C reaches the driver alone, which stores its rows first
        )
        self._thread = ThreadPoolExecutor(1)
        self.ready = self._thread.submit(lambda: Host("local", *memory, self._call("prepare", pickled_plan)))

    def submit(self, batch: Batch) -> Future[Report]:
        return self._thread.submit(self._call, "run", batch)

    def kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)  # with any process that a plug-in started
        self._thread.shutdown()
        with suppress(BrokenPipeError), self._process:
            pass  # closes the pipes and collects the exit status

    def _call(self, method: str, argument: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        try:
            pickle.dump((method, argument), self._process.stdin)
            self._process.stdin.flush()
            answer = pickle.load(self._process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            status = self._process.wait()
            cause = f"exit status {status}" if status >= 0 else signal.Signals(-status).name
            raise WorkerLost(cause, out_of_memory=status == -signal.SIGKILL, by_signal=status < 0) from None
        if isinstance(answer, InputError):
            raise answer
        return answer


_PR_SET_PDEATHSIG = 1


def _die_with(driver: int) -> None:
    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.5)
        os.killpg(0, signal.SIGKILL)

    threading.Thread(target=watch, daemon=True).start()
    if sys.platform == "linux":
        # The thread cannot run while a plug-in's compiled loop holds the interpreter lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def main() -> None:
    _die_with(int(sys.argv[1]))
    # Take the pipes for ourselves, so that a plug-in may print, or even read its input.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr

    from lpmsim.core.errors import InputError
    from lpmsim.engine.worker import Worker

    worker = Worker()
    while calls.peek(1):
        method, argument = pickle.load(calls)
        try:
            answer = getattr(worker, method)(argument)
        except InputError as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
