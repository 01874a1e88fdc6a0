"""Workers as child processes on pipes: no Ray, no port, no import of the user's script.

A parent sees how its child ends, and how long it runs. So this is the one place where a crash or a
time-out becomes a failed row, in laptop mode and, when a batch is `watched`, inside a Ray actor.
"""

import ctypes
import logging
import mmap
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

import numpy as np
import psutil

from lpmsim.core.errors import InputError
from lpmsim.engine.backlog import WORKER_BYTES
from lpmsim.engine.plan import Plan
from lpmsim.engine.supervisor import STOPPED_SECONDS, Capacity, Host, WorkerLost
from lpmsim.engine.worker import MODEL, Activity, Batch, Doubtful, Error, Report, Rows, Worker
from lpmsim.machine import ONE_THREAD, usable_cpus, usable_memory

TICK_SECONDS = 0.1
_CRASHES = {"SIGSEGV", "SIGBUS", "SIGILL", "SIGFPE", "SIGABRT", "SIGTRAP", "SIGSYS"}
# Windows has no signals. These are the statuses that taskkill, Stop-Process, os.kill and Ctrl-C leave.
_ENDED_FROM_OUTSIDE = {1, 2, 9, 15, 0xFFFFFFFF, 0xC000013A} if sys.platform == "win32" else set()


class LocalPool:
    def __init__(self, plan: Plan, workers: int | None) -> None:
        self._arguments = pickle.dumps(plan), plan.study.time_limit
        self._memory = usable_memory()
        self._workers = min(workers or usable_cpus(), max(1, int(self._memory[1] // WORKER_BYTES)))

    def capacity(self, memory: float) -> Capacity:
        return Capacity(self._workers, self._memory[0])

    def is_growing(self) -> bool:
        return False

    def start(self, memory: float = 0.0) -> LocalHandle:
        return LocalHandle(WatchedWorker(*self._arguments), self._memory)


class LocalHandle:
    placed = True

    def __init__(self, worker: WatchedWorker, memory: tuple[float, float]) -> None:
        self._worker, self._thread = worker, ThreadPoolExecutor(1)
        self.ready = self._thread.submit(lambda: Host("local", *memory, worker.prepare()))

    def submit(self, batch: Batch) -> Future[Report]:
        return self._thread.submit(self._worker.run, batch)

    def kill(self) -> None:
        self._worker.close()
        self._thread.shutdown()


class _Incident(Exception):
    """A crash, a time-out or a doubtful error, in one row or in drawing one cell."""

    def __init__(self, place: tuple[int, int], reason: str, certain: bool = False) -> None:
        super().__init__(reason)
        self.cell, self.variant = place
        self.certain = certain


class WatchedWorker:
    """A Worker in a child process, which is replaced after each incident."""

    def __init__(self, pickled_plan: bytes, time_limit: float | None) -> None:
        self._pickled_plan, self._time_limit = pickled_plan, time_limit
        self._child: _Child | None = None
        self._confirmed: frozenset[Error] = frozenset()
        self._closed = False
        self._lock = threading.Lock()

    def prepare(self) -> dict[str, str]:
        with self._lock:
            if self._closed:
                raise WorkerLost("closed")
            self._child = _Child(self._time_limit)
        return dict(self._call("prepare", self._pickled_plan, self._confirmed))

    def run(self, batch: Batch) -> Report:
        started = time.monotonic()
        try:
            return self._call("run", batch)
        except _Incident as incident:
            rows = self._finish_cell(batch.only(incident.cell), incident)
            first = int(np.argmax(batch.cells == incident.cell))
        return Report(rows, np.array([time.monotonic() - started]), first=first, crashed=True)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._child:
                self._child.kill()

    def _finish_cell(self, cell: Batch, incident: _Incident) -> Rows:
        done = []
        while True:
            done.append(self._retry_or_fail(cell, incident))
            cell = cell.without(incident.cell, done[-1].variant)
            try:
                return Rows.joined([*done, self._call("run", cell).rows] if len(cell.cells) else done)
            except _Incident as another:
                incident = another

    def _retry_or_fail(self, cell: Batch, incident: _Incident) -> Rows:
        """A row fails only if it does so again as the first work of a new process, with no neighbour."""
        if not incident.certain:
            variant = int(cell.variants.argmax()) if incident.variant == MODEL else incident.variant
            try:
                rows, self._confirmed = self._call("retry", cell.only(incident.cell, variant))
                return rows
            except _Incident as again:
                incident = again
        return self._call("fail", cell.only(incident.cell, incident.variant), incident.variant, str(incident))

    def _call(self, method: str, *arguments: Any) -> Any:
        if self._child is None:
            self.prepare()
        assert self._child
        try:
            return self._child.call(method, *arguments)
        except BaseException:
            with self._lock:
                self._child.kill()
                self._child = None
            raise


class _Child:
    def __init__(self, time_limit: float | None) -> None:
        self._time_limit = time_limit
        self._activity_file = tempfile.NamedTemporaryFile(prefix="lpmsim-", buffering=0)  # noqa: SIM115
        self._activity_file.write(bytes(Activity.BYTES))
        self._activity = Activity(mmap.mmap(self._activity_file.fileno(), 0))
        # In a group of its own, Ctrl-C reaches the driver alone, which stores its rows first.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "lpmsim.engine.local", self._activity_file.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
        self._end_group: Callable[[], None] | None = _tie_to_this_process(self._process.pid)
        self._calls: SimpleQueue[Any] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        threading.Thread(target=self._talk, daemon=True).start()

    def call(self, method: str, *arguments: Any) -> Any:
        self._calls.put((method, arguments))
        try:
            answer = self._answer()
        finally:
            self._activity_file.close()  # both have it mapped by now
        if isinstance(answer, Doubtful) and (place := self._activity.place):
            raise _Incident(place, str(answer))
        if isinstance(answer, Exception):
            raise answer
        return answer

    def kill(self) -> None:
        """End it, with any process that a plug-in started."""
        if self._end_group is None:
            return
        family: list[psutil.Process] = []
        with suppress(psutil.Error):
            family = psutil.Process(self._process.pid).children(True) if self._process.poll() is None else []
        self._end_group()
        self._end_group = None
        for process in [self._process, *family]:  # some may have left the group
            with suppress(psutil.Error):
                process.kill()
        self._process.wait()
        self._calls.put(None)
        self._answers.put(WorkerLost("closed"))

    def _talk(self) -> None:
        """In a thread, since a stopped worker, or its children, can block the pipes for ever."""
        calls, answers = self._process.stdin, self._process.stdout
        assert calls and answers
        with suppress(EOFError, OSError, pickle.UnpicklingError), calls, answers:
            while call := self._calls.get():
                pickle.dump(call, calls)
                calls.flush()
                self._answers.put(pickle.load(answers))

    def _answer(self) -> Any:
        """Wait for it. Time is counted in ticks, so a laptop's sleep, or a stop, counts for nothing."""
        limit, activity = self._time_limit, self._activity
        tick = min(TICK_SECONDS, max(limit / 10, 0.005)) if limit else TICK_SECONDS
        step, running, stopped = activity.step, 0.0, 0.0
        while True:
            before = time.monotonic()
            with suppress(Empty):
                return self._answers.get(timeout=tick)
            if (status := self._process.poll()) is not None:
                raise _meaning_of(status, activity.place)
            passed, place = min(time.monotonic() - before, 2 * tick), activity.place
            stopped = stopped + passed if is_stopped(self._process.pid) else 0.0
            if activity.step != step:
                step, running = activity.step, 0.0
            elif not (stopped or activity.preparing):
                running += passed
            if stopped > STOPPED_SECONDS:
                raise WorkerLost("it was stopped", place)
            if limit and place and running > limit:
                raise _Incident(place, f"passed the time limit of {limit:g} s", certain=True)


def is_stopped(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_STOPPED)
    except psutil.Error:
        return False


def _meaning_of(status: int, place: tuple[int, int] | None) -> Exception:
    """Code can crash or exit by itself. Any other signal came from outside."""
    names = {-number: number.name for number in signal.Signals}
    cause = names.get(status, f"exit status {status}")
    if place and (cause in _CRASHES or (status >= 0 and status not in _ENDED_FROM_OUTSIDE)):
        return _Incident(place, f"crashed its worker twice ({cause})")
    return WorkerLost(cause, place, out_of_memory=cause == "SIGKILL")


if sys.platform == "win32":

    def _tie_to_this_process(pid: int) -> Callable[[], None]:
        """A job object, which ends the processes in it when its one handle is closed."""
        kernel, handle = ctypes.windll.kernel32, ctypes.c_void_p
        kernel.CreateJobObjectW.restype = kernel.OpenProcess.restype = handle
        job = handle(kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000 | 0x400  # KILL_ON_JOB_CLOSE, and DIE_ON_UNHANDLED_EXCEPTION for no dialog
        kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        process = handle(kernel.OpenProcess(0x100 | 0x1, False, pid))  # SET_QUOTA and TERMINATE
        kernel.AssignProcessToJobObject(job, process)
        kernel.CloseHandle(process)
        return lambda: kernel.CloseHandle(job)

else:
    _watchdog_pipes: set[int] = set()

    def _close_watchdog_pipes() -> None:
        """Or a forked copy of this process would keep them open."""
        while _watchdog_pipes:
            os.close(_watchdog_pipes.pop())

    os.register_at_fork(after_in_child=_close_watchdog_pipes)

    def _tie_to_this_process(pid: int) -> Callable[[], None]:
        """A shell that ends the group of `pid` if our pipe closes unannounced, however we die."""
        reading, writing = os.pipe()
        script = f"exec 3<&0; (trap '' INT TERM HUP; read -r _ <&3 || kill -s KILL -- -{pid}) &"
        quiet = subprocess.DEVNULL
        subprocess.run(script, shell=True, stdin=reading, stdout=quiet, stderr=quiet, start_new_session=True)
        os.close(reading)
        _watchdog_pipes.add(writing)

        def end() -> None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
            with suppress(BrokenPipeError):
                os.write(writing, b"\n")
            _watchdog_pipes.discard(writing)
            os.close(writing)

        return end


def end_children_with_this_process() -> None:
    """For a worker that has no parent of ours. Its orphans would hold its sockets, and hide its death."""
    if sys.platform != "win32":
        if os.getpgrp() != os.getpid():
            os.setpgrp()
        _tie_to_this_process(os.getpid())


def _warn_once() -> None:
    """A plug-in that draws a warning, as `as_graph` may, would draw it in every cell, with other numbers."""
    seen = set()

    def is_new(record: logging.LogRecord) -> bool:
        kind = re.sub(r"\d[\d,]*", "", record.getMessage())
        new = kind not in seen
        seen.add(kind)
        return new

    logging.getLogger("lpmsim").addFilter(is_new)


def main() -> None:
    # Take the pipes for ourselves, so that a plug-in may print, or even read its input.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    _warn_once()
    shared = os.open(sys.argv[1], os.O_RDWR | getattr(os, "O_TEMPORARY", 0))
    worker = Worker(Activity(mmap.mmap(shared, 0)))
    while calls.peek(1):
        method, arguments = pickle.load(calls)
        try:
            answer = getattr(worker, method)(*arguments)
        except (InputError, Doubtful) as error:
            answer = error
        pickle.dump(answer, answers)
        answers.flush()


if __name__ == "__main__":
    main()
