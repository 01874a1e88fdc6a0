"""Workers as Ray actors, on a private Ray or on a cluster. This is the only import of Ray."""

import logging
import math
import os
import pickle
import re
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, InvalidStateError
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from lpmsim.core.errors import InputError
from lpmsim.engine.backlog import WORKER_BYTES
from lpmsim.engine.plan import Plan
from lpmsim.engine.supervisor import NODE_SECONDS, STOPPED_SECONDS, Capacity, Host, NodeLost, WorkerLost
from lpmsim.engine.worker import Batch, Report
from lpmsim.machine import usable_cpus, usable_memory
from lpmsim.version import fingerprint

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # a head may report once even when opted out
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the working directory
}
LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # "0" gives the node, and each listener, 127.0.0.1

# KubeRay gives Ray a pod's whole limit as its `memory`, though Ray itself must live in it too.
RESOURCE_SHARE = 0.9  # of a node's `memory` resource, for cells
LIMIT_SHARE = 0.8  # of its machine's, container's or Slurm job's memory, for cells that run together
USUAL_MEMORY = 2**30  # for each CPU, taken on trust until a node has been seen
_OBJECT_STORE_BYTES = 200 * 2**20  # rows are small; Ray's default would take a third of the memory


def ray_address(ray: str | None) -> str | None:
    """None for laptop mode; or "local" for a private Ray, "auto", or a cluster's HOST:PORT."""
    variable = os.environ.get("RAY_ADDRESS", "")
    if ray in (None, "auto") and variable and not variable.startswith(("http://", "https://")):
        ray = variable  # with http, it is for `ray job`, and says nothing of where to run this
    if ray is None or str(ray).lower() == "off":
        return None
    if "ray" not in sys.modules and not find_spec("ray"):
        raise InputError(
            "Ray is not installed: it has no build for Python 3.15 or Intel Macs. "
            "Install lpmsim on Python 3.14, or use --ray off"
        )
    return ray


@contextmanager
def ray_pool(plan: Plan, address: str, workers: int | None) -> Iterator[RayPool]:
    private = address == "local"
    homes = {name: os.environ[name] for name in ("HOME", "USERPROFILE") if private and name in os.environ}
    hint = " (from RAY_ADDRESS; --ray off runs here)" if address == os.environ.get("RAY_ADDRESS") else ""
    with ExitStack() as stack:
        settings = stack.enter_context(private_home()) if private else ALWAYS
        with _environment({**settings, "RAY_ADDRESS": None}):
            import ray

            if not ray.is_initialized():
                _apply_after_import()
                _forget_token()
                stack.callback(_forget_token)  # for the caller's own `ray.init`, later
                stack.callback(ray.shutdown)
                _connect(ray, address, workers, hint)
            elif private:
                raise InputError('this process is connected to Ray already: use ray="auto"')
        pool = RayPool(ray, plan, workers, private, homes)
        stack.callback(pool.close)
        yield pool


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """The variables under which to start a head of our own, valid while it runs.

    A head asks the cloud metadata addresses where it is, unless its home holds a bootstrap file.
    A home of its own has one, and keeps the cluster's token out of the user's.
    """
    with tempfile.TemporaryDirectory(prefix="lpmsim-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield {**ALWAYS, LOOPBACK: "0", "HOME": home, "USERPROFILE": home}


@contextmanager
def _environment(variables: Mapping[str, str | None]) -> Iterator[None]:
    def put(values: Mapping[str, str | None]) -> None:
        for name, value in values.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    before = {name: os.environ.get(name) for name in variables}
    put(variables)
    try:
        yield
    finally:
        put(before)


def _apply_after_import() -> None:
    """Ray reads two of the variables once, and the user or an earlier sweep may have imported it."""
    if constants := sys.modules.get("ray._private.ray_constants"):
        cluster = constants.env_bool(LOOPBACK, not constants.IS_WINDOWS_OR_OSX)
        vars(constants).update(RAY_ENABLE_UV_RUN_RUNTIME_ENV=False, ENABLE_RAY_CLUSTER=cluster)


def _forget_token() -> None:
    """Ray remembers the last cluster's token, and would neither make nor read the next one's."""
    if compiled := sys.modules.get("ray._raylet"):
        compiled.AuthenticationTokenLoader.instance().reset_cache()


def _connect(ray: Any, address: str, workers: int | None, hint: str) -> None:
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address == "local":
        options |= {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
        options |= {"num_cpus": workers or usable_cpus()}
        options |= {"_system_config": {"health_check_failure_threshold": 10**9}}  # a laptop may sleep
    try:
        if address == "auto":  # what it finds may be left over from a cluster that has ended
            address = ray._private.services.canonicalize_bootstrap_address(address)
        if address != "local":
            _check_listening(address)
        ray.init(address=address, **options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot use Ray at {address}{hint}: {' '.join(str(error).split())}") from None


def _check_listening(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdigit() or int(port) > 65535:
        raise ValueError("expected off, local, auto or HOST:PORT")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise ConnectionError(f"no cluster answers there ({error.strerror or error})") from None


def _remote_code() -> tuple[type, Callable[[list[int]], list[int]]]:
    # Defined here so that they travel by value, and can speak from a node with any lpmsim, or none.
    class LpmsimWorker:
        def locate(self) -> tuple[str, int]:
            import ray

            return ray.get_runtime_context().get_node_id(), os.getpid()

        def prepare(
            self, pickled_plan: bytes, time_limit: float | None, expected: str, variables: dict[str, str]
        ) -> Any:
            import ray

            os.environ.update(variables)
            try:
                from lpmsim.version import fingerprint

                found = fingerprint()
            except ImportError:
                found = "missing"
            refused = f"the worker on {socket.gethostname()} is refused"
            if found != expected:
                return (
                    f"{refused}: lpmsim is {found} there and {expected} here. Install one release everywhere"
                )
            from lpmsim.engine.local import WatchedWorker, end_children_with_this_process
            from lpmsim.engine.worker import Worker, die_on_signals
            from lpmsim.machine import usable_memory

            die_on_signals()
            end_children_with_this_process()
            self.watched = WatchedWorker(pickled_plan, time_limit)
            self.own = None if time_limit else Worker()
            try:
                environment = self.own.prepare(pickled_plan) if self.own else self.watched.prepare()
            except ValueError as error:
                return f"{refused}: {error}"
            node = ray.get_runtime_context().get_node_id()
            resources = next(each["Resources"] for each in ray.nodes() if each["NodeID"] == node)
            return node, resources.get("memory", 0), usable_memory()[0], environment

        def run(self, batch: Any) -> Any:
            """Ray cannot say why an actor died, so what may crash or overrun goes to a child process."""
            from lpmsim.engine.supervisor import WorkerLost
            from lpmsim.engine.worker import Doubtful

            try:
                return (self.own if self.own and not batch.watched else self.watched).run(batch)
            except Doubtful as error:
                return WorkerLost(str(error))
            except WorkerLost as loss:
                return loss

    def stopped_among(pids: list[int]) -> list[int]:
        from lpmsim.engine.local import is_stopped

        return list(filter(is_stopped, pids))

    return LpmsimWorker, stopped_among


class RayPool:
    def __init__(
        self, ray: Any, plan: Plan, workers: int | None, private: bool, variables: dict[str, str]
    ) -> None:
        self.ray, self._workers = ray, workers
        self._own_memory = usable_memory() if private else None
        self.arguments = ray.put(pickle.dumps(plan)), plan.study.time_limit, fingerprint(), variables
        actor, probe = _remote_code()
        # The supervisor decides what runs again: Ray's retries would repeat a crashing cell for ever.
        self._actor_class = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0)(actor)
        self._probe = ray.remote(num_cpus=0, max_retries=0)(probe)
        self.handles: set[RayHandle] = set()
        self._largest = math.inf
        self._memory_a_cpu: float = USUAL_MEMORY  # on the node that has least
        self._any_node: Any = None  # an actor that asks for no memory, so that some node starts
        self._probed = self._asked = time.monotonic()

    def capacity(self, memory: float) -> Capacity:
        self._look_for_stopped()
        if self._own_memory:
            most = max(1, int(self._own_memory[1] // WORKER_BYTES))
            return Capacity(min(self._workers or usable_cpus(), most), self._own_memory[0])
        draining = frozenset(self.ray._private.state.state.get_draining_nodes())
        staying = [
            (node["Resources"]["CPU"], RESOURCE_SHARE * node["Resources"].get("memory", 0))
            for node in self.ray.nodes()
            if node["Alive"] and node["NodeID"] not in draining and node["Resources"].get("CPU", 0) >= 1
        ]
        places = sum(int(min(cpus, budget // memory)) for cpus, budget in staying)
        self._largest = max((budget for _, budget in staying), default=self._largest)
        self._memory_a_cpu = min((budget / cpus for cpus, budget in staying), default=self._memory_a_cpu)
        self._ask_for_any_node()
        return Capacity(self._workers or places, self._largest, True, not self._workers, draining)

    def is_growing(self) -> bool:
        """As `ray status` has it, which reads either version of the autoscaler."""
        from ray.autoscaler._private.commands import debug_status

        status = self.ray.experimental.internal_kv._internal_kv_get(b"__autoscaling_status")
        text = debug_status(status, b"", address=self.ray.get_runtime_context().gcs_address)
        return "Pending:" in text and "(no pending nodes)" not in text

    def start(self, memory: float) -> RayHandle:
        """A waiting actor is a request to the autoscaler, and one that cannot outlive the driver."""
        # Only when it matters, since a type of node that does not state its memory would never be chosen.
        ample = self._own_memory or memory <= self._memory_a_cpu
        asked = {} if ample else {"memory": int(memory / RESOURCE_SHARE)}
        return RayHandle(self, self._actor_class.options(**asked).remote())

    def close(self) -> None:
        if self._any_node:
            self.ray.kill(self._any_node)
            self._any_node = None

    def host(self, node: str, resource: float, limit: float, environment: dict[str, str]) -> Host:
        budget = RESOURCE_SHARE * resource
        return Host(node, *self._own_memory or (budget, min(budget, LIMIT_SHARE * limit)), environment)

    def _ask_for_any_node(self) -> None:
        """If no type of node holds the cells, none comes. Ask for any, so as to learn that and say so."""
        if self._largest < math.inf:
            self.close()
        elif not self._any_node and time.monotonic() - self._asked > NODE_SECONDS / 4:
            self._asked = time.monotonic()
            self._any_node = None if self.is_growing() else self._actor_class.remote()

    def _look_for_stopped(self) -> None:
        """Ray takes a stopped actor for a busy one, so ask its node about any that has been silent."""
        if (now := time.monotonic()) - self._probed < STOPPED_SECONDS:
            return
        self._probed = now
        silent: dict[str, list[RayHandle]] = {}
        for handle in self.handles:
            if handle.placed and not handle.call.done() and now - handle.called > STOPPED_SECONDS:
                silent.setdefault(handle.node, []).append(handle)
        on_node = import_module("ray.util.scheduling_strategies").NodeAffinitySchedulingStrategy
        for node, handles in silent.items():
            probe = self._probe.options(scheduling_strategy=on_node(node, soft=False))
            answer = probe.remote([handle.pid for handle in handles]).future()
            answer.add_done_callback(lambda done, asked=handles: _give_up_on(asked, done))


def _give_up_on(handles: list[RayHandle], stopped: Future[list[int]]) -> None:
    for handle in [] if stopped.exception() else handles:
        if handle.pid in stopped.result():
            with suppress(InvalidStateError):
                handle.call.set_exception(WorkerLost("it was stopped"))


class RayHandle:
    def __init__(self, pool: RayPool, actor: Any) -> None:
        self._pool, self._actor = pool, actor
        self.node, self.pid = "", 0
        self._future(actor.locate.remote(), self._locate)
        self.ready: Future[Host] = self._future(actor.prepare.remote(*pool.arguments), self._host)
        pool.handles.add(self)

    @property
    def placed(self) -> bool:
        return bool(self.node)

    def submit(self, batch: Batch) -> Future[Report]:
        return self._future(self._actor.run.remote(batch), _report)

    def kill(self) -> None:
        self._pool.handles.discard(self)
        self._pool.ray.kill(self._actor)

    def _locate(self, answer: tuple[str, int]) -> None:
        self.called = time.monotonic()
        self.node, self.pid = answer

    def _host(self, answer: Any) -> Host:
        if isinstance(answer, str):
            raise InputError(answer)
        return self._pool.host(*answer)

    def _future(self, reference: Any, convert: Callable[[Any], Any]) -> Future[Any]:
        """The call's result, with each of Ray's ways to lose a worker as WorkerLost."""
        errors = self._pool.ray.exceptions
        outer: Future[Any] = Future()
        self.call, self.called = outer, time.monotonic()

        def finish(inner: Future[Any]) -> None:
            with suppress(InvalidStateError):  # it has been given up
                try:
                    outer.set_result(convert(inner.result()))
                except errors.RayError as error:
                    outer.set_exception(_loss(error, errors))
                except BaseException as error:
                    outer.set_exception(error)

        reference.future().add_done_callback(finish)
        return outer


def _report(answer: Report | WorkerLost) -> Report:
    if isinstance(answer, WorkerLost):
        raise answer
    return answer


def _loss(error: Exception, errors: Any) -> WorkerLost:
    if isinstance(error, errors.OutOfMemoryError):
        return WorkerLost("its node ran out of memory", out_of_memory=True)
    if getattr(error, "preempted", False) or re.search("node (has died|was terminated)", str(error)):
        return NodeLost("its node was lost")
    return WorkerLost(type(error).__name__)
