"""A sweep on a cluster of several nodes that loses an actor and a node, and gains a node.

Run as a program, with a study and a run folder, so that Ray is imported under our settings.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

import lpmsim
from lpmsim.engine import ray as engine
from tests.engine.studies import wait_until

NODE = {"num_cpus": 1, "object_store_memory": 100 * 2**20, "include_dashboard": False}


def actors(node):
    raylet = psutil.Process(node.all_processes["raylet"][0].process.pid)
    return [child for child in raylet.children() if child.name().startswith("ray::Lpmsim")]


def busy(node):
    try:
        return [actor for actor in actors(node) if "run" in actor.cmdline()[0]]
    except psutil.NoSuchProcess, IndexError:
        return []


def disturb(cluster):
    first = cluster.add_node(**NODE)
    wait_until(lambda: (found := busy(first)) and (found[0].terminate() or True))
    second = cluster.add_node(**NODE)
    wait_until(lambda: busy(first) and busy(second))
    cluster.remove_node(first, allow_graceful=False)
    third = cluster.add_node(**NODE)
    wait_until(lambda: busy(third))


def check_privacy():
    """As Ray itself has read the settings, before any node starts."""
    from ray._common.usage import usage_lib
    from ray._private import ray_constants

    assert not usage_lib.usage_stats_enabled()
    assert usage_lib._usage_stats_report_url().startswith("http://127.0.0.1:")
    assert not ray_constants.ENABLE_RAY_CLUSTER
    assert (Path.home() / "ray_bootstrap_config.yaml").exists()


def main(study, out, gate):
    with engine.private_home() as settings:
        os.environ.update(settings)
        from ray.cluster_utils import Cluster

        check_privacy()
        quick_checks = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster = Cluster(True, head_node_args=NODE | {"num_cpus": 0, "_system_config": quick_checks})
        try:
            sweep = ThreadPoolExecutor(1).submit(lpmsim.run_sweep, study, out, ray=cluster.address)
            disturb(cluster)
            Path(gate).touch()  # until now the cells were slow, so that the sweep outlasted the faults
            sweep.result()
            refuse_another_release(study, f"{out}-refused", cluster.address)
        finally:
            cluster.shutdown()


def refuse_another_release(study, out, address):
    engine.fingerprint = lambda: "9.9.9"
    try:
        lpmsim.run_sweep(study, out, ray=address)
    except lpmsim.InputError as error:
        print(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
