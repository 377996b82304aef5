"""How many workers start on a node without GPUs, and with how many threads."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.labs.clusters import need, wait_until
from tests.support import printed, render
from tests.topology.hosts import write
from tests.training.jobs import environment, need_launcher, program

JOB = {"launcher": "torchrun", "bind": "none", "command": "true"}
SAYS_ITS_COUNT = 'echo "COUNT ${2#--nproc_per_node=} $OMP_NUM_THREADS $HPCGEN_NPROC $PET_NPROC_PER_NODE"'


def version_1(quota, folder="job/step"):
    files = {f"cpu/{folder}/cpu.cfs_quota_us": quota, f"cpu/{folder}/cpu.cfs_period_us": 100000}
    return "5:cpuset:/other\n4:cpu,cpuacct:/job/step\n0::/", files


def version_2(quota, folder="job/step"):
    return "0::/job/step", {"job/step/cpu.max": "max 100000", f"{folder}/cpu.max": f"{quota} 100000"}


NO_QUOTA = version_2("max")


def on_a_host_of_192_cores(root, keys, cgroup=NO_QUOTA, allowed=192, profile="local"):
    """The workers and threads that torchrun is told to start, and the log."""
    write(root / "proc/self/cgroup", cgroup[0])
    for name, text in cgroup[1].items():
        write(root / "sys/fs/cgroup" / name.lstrip("/"), text)
    program(root, "nproc", f"echo ${{OMP_NUM_THREADS:-{allowed}}}")
    program(root, "getconf", "echo 192")
    program(root, "torchrun", SAYS_ITS_COUNT)
    script = render(JOB | {"gpus_per_node": 0} | keys, profile)
    env = environment(root, hpcgen_root=str(root), OMP_NUM_THREADS="64", PET_NPROC_PER_NODE="auto")
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True, check=True)
    ((workers, threads, *exported),) = printed(done.stdout, "COUNT")
    assert exported == [workers, workers]
    return int(workers), int(threads), done.stderr


@pytest.mark.parametrize(
    ("keys", "cgroup", "allowed", "expected"),
    [
        ({}, NO_QUOTA, 192, (1, 1)),
        ({}, version_1(-1), 192, (1, 1)),
        ({}, ("", {}), 192, (1, 1)),
        ({}, version_1(400000), 192, (4, 1)),
        ({}, version_2(400000), 192, (4, 1)),
        ({}, version_1(400000, "job"), 192, (4, 1)),
        ({}, version_2(400000, "job"), 192, (4, 1)),
        # A container sees its own cgroup at the top, under whatever name.
        ({}, version_1(400000, ""), 192, (4, 1)),
        ({}, version_2(400000, ""), 192, (4, 1)),
        ({}, version_2(250000), 192, (3, 1)),
        ({}, version_2(10000), 192, (1, 1)),
        ({}, NO_QUOTA, 6, (6, 1)),
        ({}, version_2(800000), 6, (6, 1)),
        ({"cpus_per_node": 4}, NO_QUOTA, 192, (4, 1)),
        ({"cpus_per_node": 16}, version_2(400000), 192, (4, 1)),
        ({"cpus_per_task": 3}, version_2(800000), 192, (2, 3)),
        ({"cpus_per_task": 8}, version_2(400000), 192, (1, 4)),
        ({"cpus_per_task": 8}, NO_QUOTA, 192, (1, 8)),
        ({"tasks_per_node": 2, "cpus_per_task": 8}, version_2(400000), 192, (2, 2)),
        ({"tasks_per_node": 2, "cpus_per_task": 8, "env": {"OMP_NUM_THREADS": 5}}, version_2(400000), 192, (2, 5)),
    ],
)
def test_workers_and_threads_follow_the_smallest_limit(tmp_path, keys, cgroup, allowed, expected):
    assert on_a_host_of_192_cores(tmp_path, keys, cgroup, allowed)[:2] == expected


@pytest.mark.parametrize("profile", ["slurm", "lsf", "pbs"])
@pytest.mark.parametrize(("keys", "allowed", "workers"), [({}, 8, 1), ({"cpus_per_node": 4}, 192, 4)])
def test_a_scheduler_allocation_is_a_limit(tmp_path, profile, keys, allowed, workers):
    assert on_a_host_of_192_cores(tmp_path, keys, allowed=allowed, profile=profile)[:2] == (workers, 1)


def test_an_explicit_count_wins_with_a_warning(tmp_path):
    workers, threads, log = on_a_host_of_192_cores(tmp_path, {"tasks_per_node": 6}, version_2(400000))
    assert (workers, threads) == (6, 1)
    assert "warning: 6 ranks share a CPU limit of 4" in log


@settings(max_examples=20)
@given(quota=st.integers(1, 64), allowed=st.integers(1, 192), each=st.integers(1, 16))
def test_workers_times_threads_fill_the_limit_and_never_exceed_it(tmp_path, quota, allowed, each):
    workers, threads, _ = on_a_host_of_192_cores(tmp_path, {"cpus_per_task": each}, version_2(quota * 100000), allowed)
    assert workers * threads <= min(quota, allowed) < (workers + 1) * threads


@pytest.fixture
def limited(tmp_path):
    """limited(CPUS, on_parent) gives the words that run a program in a new cgroup with that quota."""
    memberships = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
    own = next((f"cpu{path}" for _, names, path in memberships if "cpu" in names.split(",")), None)
    own = own or Path("/proc/self/cgroup").read_text().strip().rpartition("0::/")[2]
    parent = Path("/sys/fs/cgroup", own, f"hpcgen-test-{os.getpid()}")
    child = parent / "job"

    def remove():
        with contextlib.suppress(OSError):
            for folder in filter(Path.exists, (child, parent)):
                folder.rmdir()
        return not parent.exists()

    def limit(cpus, on_parent):
        folder = parent if on_parent else child
        try:
            child.mkdir(parents=True)
            if (parent / "cpu.cfs_quota_us").exists():
                (folder / "cpu.cfs_quota_us").write_text(str(int(cpus * 100000)))
            else:
                (parent / "cgroup.subtree_control").write_text("+cpu")
                (folder / "cpu.max").write_text(f"{int(cpus * 100000)} 100000")
        except OSError as error:
            need(False, f"cannot set a CPU quota: {error}")
        return ["sh", "-c", f'echo $$ >{child}/cgroup.procs && exec "$@"', "-"]

    yield limit
    wait_until(remove)


@pytest.mark.parametrize(("cpus", "on_parent", "workers"), [(1.5, True, 2), (1.5, False, 2), (1, True, 1)])
def test_a_real_quota_sets_the_count(tmp_path, limited, cpus, on_parent, workers):
    need(len(os.sched_getaffinity(0)) >= 2, "this needs two CPUs")
    program(tmp_path, "torchrun", SAYS_ITS_COUNT)
    script = render(JOB | {"gpus_per_node": 0, "cpus_per_node": 2 if workers == 1 else None}, "local")
    words = [*limited(cpus, on_parent), "bash", "-c", script]
    done = subprocess.run(words, env=environment(tmp_path), capture_output=True, text=True, check=True)
    assert printed(done.stdout, "COUNT")[0][:2] == [str(workers), "1"]


def test_real_torchrun_starts_as_many_workers_as_a_real_quota_holds(tmp_path, limited):
    need_launcher("torchrun")
    need(len(os.sched_getaffinity(0)) >= 2, "this needs two CPUs")
    script = render(JOB | {"gpus_per_node": 0, "command": 'echo "SEEN $RANK $WORLD_SIZE $OMP_NUM_THREADS"'}, "local")
    words = [*limited(1.5, on_parent=True), "bash", "-c", script]
    done = subprocess.run(words, env=environment(tmp_path), capture_output=True, text=True, check=True)
    assert printed(done.stdout, "SEEN") == [["0", "2", "1"], ["1", "2", "1"]]


def test_a_real_affinity_mask_lowers_the_count(tmp_path):
    need(os.cpu_count() >= 2, "this needs two CPUs")
    program(tmp_path, "torchrun", SAYS_ITS_COUNT)
    script = render(JOB | {"gpus_per_node": 0, "cpus_per_node": 2}, "local")
    words = ["taskset", "-c", str(min(os.sched_getaffinity(0))), "bash", "-c", script]
    done = subprocess.run(words, env=environment(tmp_path), capture_output=True, text=True, check=True)
    assert printed(done.stdout, "COUNT") == [["1"] * 4]


def test_under_torchrun_a_host_with_a_lower_limit_starts_fewer_workers(lsf):
    need_launcher("torchrun")
    lsf.program("nproc", '#!/bin/sh\n[ "$(uname -n)" = n2 ] && echo 1 || echo 192\n')
    lsf.program("getconf", "#!/bin/sh\necho 192\n")
    job = JOB | {"nodes": 2, "cpus_per_node": 2, "command": 'echo "SEEN $(uname -n) $HPCGEN_RANK $HPCGEN_SIZE"'}
    done = lsf.run(render(job, "lsf"))
    assert printed(done.log, "SEEN") == [["n1", "0", "3"], ["n1", "1", "3"], ["n2", "2", "3"]], done.log
