"""Workers as Ray actors, on a private Ray or on a cluster. This is the only import of Ray."""

import logging
import math
import os
import pickle
import socket
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from lpmsim.core.errors import InputError
from lpmsim.engine.plan import Plan
from lpmsim.engine.supervisor import Host, WorkerLost
from lpmsim.engine.worker import Batch, Report
from lpmsim.machine import usable_cpus
from lpmsim.version import fingerprint

ALWAYS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9",  # a head may report once even when opted out
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` uploads the working directory
}
LOOPBACK = "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"  # "0" gives the node, and each listener, 127.0.0.1


@contextmanager
def environment_set(variables: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def private_home() -> Iterator[dict[str, str]]:
    """The variables under which to start a head of our own, valid while it runs.

    A head asks the cloud metadata addresses where it is, unless its home holds a bootstrap file.
    A home of its own has one, and keeps the cluster's token out of the user's.
    """
    with tempfile.TemporaryDirectory(prefix="lpmsim-ray-") as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield {**ALWAYS, LOOPBACK: "0", "HOME": home}


def apply_after_import() -> None:
    """Ray reads two of the variables once, and the user or an earlier sweep may have imported it."""
    if constants := sys.modules.get("ray._private.ray_constants"):
        vars(constants).update(
            RAY_ENABLE_UV_RUN_RUNTIME_ENV=False, ENABLE_RAY_CLUSTER=os.environ.get(LOOPBACK) != "0"
        )


_OBJECT_STORE_BYTES = 200 * 2**20  # rows are small; Ray's default would take a third of the memory


@contextmanager
def ray_pool(plan: Plan, address: str, workers: int | None) -> Iterator["RayPool"]:
    """`address` is "local" for a private Ray, "auto", or a cluster's HOST:PORT."""
    private, home = address == "local", str(Path.home())
    with ExitStack() as stack:
        settings = stack.enter_context(private_home()) if private else ALWAYS
        with environment_set(settings):
            import ray

            if not ray.is_initialized():
                apply_after_import()
                stack.callback(ray.shutdown)
                _connect(ray, address, workers)
            elif private:
                raise InputError('this process is connected to Ray already: use ray="auto"')
        yield RayPool(ray, plan, workers, {"HOME": home} if private else {})


def _connect(ray: Any, address: str, workers: int | None) -> None:
    options: dict[str, Any] = {"log_to_driver": False, "logging_level": logging.ERROR}
    if address == "local":
        options |= {"include_dashboard": False, "object_store_memory": _OBJECT_STORE_BYTES}
        options |= {"num_cpus": workers or usable_cpus()}
    try:
        if address == "auto":  # what it finds may be left over from a cluster that has ended
            address = ray._private.services.canonicalize_bootstrap_address(address)
        if address != "local":
            _check_listening(address)
        ray.init(address=address, **options)
    except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
        raise InputError(f"cannot use Ray at {address}: {' '.join(str(error).split())}") from None


def _check_listening(address: str) -> None:
    """Ray itself would retry a wrong address for many minutes."""
    host, _, port = address.rpartition(":")
    if not host or "/" in host or not port.isdigit() or int(port) > 65535:
        raise ValueError("expected local, auto or HOST:PORT")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except OSError as error:
        raise ConnectionError(f"no cluster answers there ({error.strerror or error})") from None


def _actor_class() -> type:
    # Defined here so that it travels by value, and can speak from a node with any lpmsim, or none.
    class LpmsimWorker:
        def prepare(self, pickled_plan: bytes, expected: str, variables: dict[str, str]) -> Any:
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
            from lpmsim.engine.worker import Worker

            self.worker = Worker()
            try:
                environment = self.worker.prepare(pickled_plan)
            except ValueError as error:
                return f"{refused}: {error}"
            node = ray.get_runtime_context().get_node_id()
            resources = next(each["Resources"] for each in ray.nodes() if each["NodeID"] == node)
            return node, resources.get("memory", math.inf), environment

        def run(self, batch: Any) -> Any:
            return self.worker.run(batch)

    return LpmsimWorker


class RayPool:
    def __init__(self, ray: Any, plan: Plan, workers: int | None, variables: dict[str, str]) -> None:
        self._ray = ray
        self._workers = workers
        self._arguments = ray.put(pickle.dumps(plan)), fingerprint(), variables
        # The supervisor decides what runs again: Ray's retries would repeat a crashing cell for ever.
        self._actor_class = ray.remote(num_cpus=1, max_restarts=0, max_task_retries=0)(_actor_class())

    def capacity(self) -> int:
        """With no CPU yet, one waiting actor tells an autoscaler that there is work."""
        return self._workers or max(1, sum(int(node["CPU"]) for node in self._nodes()))

    def largest_cell(self) -> float:
        return max((node.get("memory", math.inf) for node in self._nodes()), default=math.inf)

    def start(self) -> "RayHandle":
        return RayHandle(self._ray, self._actor_class.remote(), self._arguments)

    def _nodes(self) -> list[dict[str, float]]:
        alive = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        return [resources for resources in alive if resources.get("CPU", 0) >= 1]


class RayHandle:
    def __init__(self, ray: Any, actor: Any, arguments: tuple[Any, ...]) -> None:
        self._ray = ray
        self._actor = actor
        self.ready: Future[Host] = self._future(actor.prepare.remote(*arguments), _host)

    def submit(self, batch: Batch) -> Future[Report]:
        return self._future(self._actor.run.remote(batch), lambda report: report)

    def kill(self) -> None:
        self._ray.kill(self._actor)

    def _future(self, reference: Any, convert: Callable[[Any], Any]) -> Future[Any]:
        """The call's result, with each of Ray's ways to lose a worker as WorkerLost."""
        errors = self._ray.exceptions
        outer: Future[Any] = Future()

        def finish(inner: Future[Any]) -> None:
            try:
                outer.set_result(convert(inner.result()))
            except errors.RayError as error:
                outer.set_exception(
                    WorkerLost(type(error).__name__, isinstance(error, errors.OutOfMemoryError))
                )
            except BaseException as error:
                outer.set_exception(error)

        reference.future().add_done_callback(finish)
        return outer


def _host(answer: Any) -> Host:
    if isinstance(answer, str):
        raise InputError(answer)
    node, memory, environment = answer
    return Host(node, memory, memory, environment)
