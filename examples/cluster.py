"""Trains a line on one parameter server and two workers, each a process of its own, and then loses a worker.

TensorFlow's servers listen on every interface and trust everyone. So this runs in a network namespace that has only
loopback, and it does not run where it cannot have one. It needs Linux, `unshare`, `ip` and the `tensorflow` extra.
"""

import multiprocessing
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import tensorflow_hs as hs

# The namespace is ours alone, so these ports are free.
CLUSTER = {"ps": ["localhost:2222"], "worker": ["localhost:2223", "localhost:2224"]}
STEPS = 200


@hs.Build.do
def model(task: int) -> hs.BuildDo[tuple[list[hs.Variable], hs.ControlNode]]:
    """Every worker has the same variables, by name, on the parameter server, and its own data on itself."""
    variables = hs.Build.traverse(lambda name: hs.initialized_variable(0.0, name=name), ["w", "b"])
    w, b = yield from hs.with_device("/job:ps/task:0", variables)
    return [w, b], (yield from hs.with_device(f"/job:worker/task:{task}", training(w, b)))


@hs.Build.do
def training(w: hs.Variable, b: hs.Variable) -> hs.BuildDo[hs.ControlNode]:
    x = yield from hs.random_normal([32])
    loss = hs.reduce_mean(hs.square(x * hs.read_value(w) + hs.read_value(b) - (3 * x + 8)))
    return (yield from hs.minimize_with(hs.gradient_descent(0.05), loss, [w, b]))


def serve(job: str, task: int) -> None:
    """Runs one of TensorFlow's servers in this process, until the process is ended."""
    import tensorflow as tf  # noqa: PLC0415  (an extra, which only the servers need by name)

    tf.distribute.Server(CLUSTER, job_name=job, task_index=task).join()


def connect(task: int, timeout: float = 60) -> hs.OpenSession:
    return hs.open_session(engine="tensorflow", target=f"grpc://{CLUSTER['worker'][task]}", seed=task, timeout=timeout)


def work(task: int) -> None:
    with connect(task) as s:
        _, step = s.perform(model(task))
        s.perform(hs.flush_initializers())  # the variables have their first values, and must not get them again
        s.perform(hs.Session.replicate_(STEPS, hs.run_(step)))


def main() -> None:
    spawn = multiprocessing.get_context("spawn")
    tasks = [(job, task) for job, addresses in CLUSTER.items() for task in range(len(addresses))]
    servers = [spawn.Process(target=serve, args=task, daemon=True) for task in tasks]
    for server in servers:
        server.start()

    with connect(0) as chief:
        variables, _ = chief.perform(model(0))
        chief.perform(hs.extend())
        with ThreadPoolExecutor() as clients:
            list(clients.map(work, [0, 1]))
        w, b = chief.run(variables)
        print(f"y = {w:.3f} x + {b:.3f}")

    with connect(0, timeout=5) as s:
        _, step = s.perform(model(1))
        s.perform(hs.flush_initializers())
        s.run(step)
        servers[-1].kill()
        servers[-1].join()
        print("Without worker 1:", s.perform(hs.run_(step).attempt()).failure())


def isolate() -> None:
    """Starts this script again inside a new network namespace, unless it is there already."""
    if os.environ.get("CLUSTER_EXAMPLE_ISOLATED") == str(os.getpid()):
        return
    unshare = ["unshare", "--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if shutil.which("unshare") is None or subprocess.run([*unshare, "true"], check=False).returncode:
        print("Skipped: there is no network namespace to be had here, and the servers must not be reachable.")
        sys.exit()
    os.environ["CLUSTER_EXAMPLE_ISOLATED"] = str(os.getpid())
    os.execvp("unshare", [*unshare, sys.executable, __file__])


if __name__ == "__main__":
    isolate()
    main()
