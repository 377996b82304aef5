"""Real Lightning and JAX, on CPUs. Neither example has a line for the scheduler."""

import importlib.util
import shutil

import pytest

from tests.labs.clusters import need
from tests.support import EXAMPLES, notes, printed, render, run_script, write_program
from tests.training.jobs import example, workers_that_trained

SMALL = {"cpus_per_task": 1}


def train(cluster, name, **keys):
    framework = name.partition("-")[0]
    need(importlib.util.find_spec(framework), f"{framework} is missing: pip install '.[frameworks]'")
    shutil.copy(EXAMPLES / f"fit_{framework}.py", cluster.folder)
    done = cluster.run(render(example(name) | SMALL | keys, cluster.profile), timeout=220)
    assert done.status == 0, done.log
    return done.log


@pytest.mark.long
def test_lightning_starts_its_own_workers_where_there_is_no_launcher(slurm):
    assert workers_that_trained(train(slurm, "lightning-one-node")) == 2


@pytest.mark.long
def test_lightning_on_two_nodes(cluster):
    assert workers_that_trained(train(cluster, "lightning", gpus_per_node=1)) == 2


def test_jax_without_a_launcher(slurm):
    log = train(slurm, "jax-one-node", env={"JAX_NUM_CPU_DEVICES": "$HPCGEN_NPROC"})
    assert workers_that_trained(log) == 4


@pytest.mark.long
@pytest.mark.parametrize(("launcher", "per_node"), [("mpi", 2), ("mpich", 1)])
def test_jax_on_two_nodes(slurm, launcher, per_node):
    slurm.program("mpiexec", '#!/bin/sh\nexec mpiexec.mpich "$@"\n')
    env = {"JAX_LOGGING_LEVEL": "INFO"}
    log = train(slurm, "jax", launcher=launcher, gpus_per_node=per_node, env=env)
    assert workers_that_trained(log) == 2 * per_node
    opened = {line.rpartition(" ")[2] for line in log.splitlines() if "with visible devices" in line}
    assert opened == {"0"}


@pytest.mark.parametrize("launcher", ["srun", "openmpi", "mpich", "torch"])
def test_slurms_numbers_are_each_ranks_own_under_any_launcher(slurm, launcher):
    slurm.program("mpiexec", '#!/bin/sh\nexec mpiexec.mpich "$@"\n')
    command = (
        "echo SEEN $HPCGEN_RANK $SLURM_PROCID/$SLURM_NTASKS $SLURM_LOCALID/$SLURM_NTASKS_PER_NODE"
        " $SLURM_NODEID/$SLURM_NNODES $(scontrol show hostnames $SLURM_STEP_NODELIST)"
    )
    log = slurm.run(render({"nodes": 2, "tasks_per_node": 2, "launcher": launcher, "command": command})).log
    assert printed(log, "SEEN") == [f"{n} {n}/4 {n % 2}/2 {n // 2}/2 n1 n2".split() for n in range(4)], log


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"gpus_per_node": 2, "command": "show"}, "hidden"),
        ({"gpus_per_node": 2, "script": "show"}, "hidden"),
        ({"gpus_per_node": 2, "command": "show", "checkpoint": {}, "walltime": "1h"}, "hidden"),
        ({"cpus_per_task": 2, "script": "# no srun, no $SLURM_NTASKS\nshow"}, "hidden"),
        ({"gpus_per_node": 1, "command": "show"}, "1"),
        ({"gpus_per_node": 2, "command": "show $SLURM_NTASKS"}, "1"),
        ({"gpus_per_node": 2, "script": "show srun"}, "1"),
    ],
)
def test_a_lone_process_looks_like_a_task_of_srun_only_where_that_does_no_harm(tmp_path, keys, expected):
    write_program(tmp_path, "show", 'echo "${SLURM_NTASKS-hidden}"')
    env = {"SLURM_NTASKS": "1", "CUDA_VISIBLE_DEVICES": "0,1"}
    assert run_script(render(keys), tmp_path, env=env).stdout.decode().strip() == expected


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"launcher": "blaunch"}, ["0", "0"]),
        ({"launcher": "blaunch", "gpu": {"visible": "all"}}, ["0", "1"]),
        ({"launcher": "blaunch", "tasks_per_node": 1}, ["0,1"]),
        ({"launcher": "torch", "tasks_per_node": 4}, ["0", "0", "1", "1"]),
        ({"launcher": "torch", "env": {"JAX_LOCAL_DEVICE_IDS": "1,0"}}, ["1,0", "1,0"]),
    ],
)
def test_jax_is_told_each_ranks_devices(lsf, keys, expected):
    lsf.env["JAX_LOCAL_DEVICE_IDS"] = "7"
    job = {"gpus_per_node": 2, "command": "echo SEEN $HPCGEN_RANK $JAX_LOCAL_DEVICE_IDS"} | keys
    assert [ids for _, ids in printed(lsf.run(render(job, "lsf")).log, "SEEN")] == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("MIG-aa,MIG-bb", ["0 MIG-aa 0 0", "1 MIG-bb 0 0"]),
        ("MIG-GPU-a/1/0,MIG-GPU-a/2/0", ["0 MIG-GPU-a/1/0 0 0", "1 MIG-GPU-a/2/0 0 0"]),
        ("GPU-a,GPU-b", ["0 GPU-a,GPU-b 0 0", "1 GPU-a,GPU-b 1 1"]),
    ],
)
def test_a_worker_sees_only_its_own_mig_device(tmp_path, given, expected):
    command = "echo $RANK $CUDA_VISIBLE_DEVICES $LOCAL_RANK $HPCGEN_GPU"
    script = render({"gpus_per_node": 2, "launcher": "torch", "command": command}, "lsf")
    done = run_script(script, tmp_path, env={"CUDA_VISIBLE_DEVICES": given})
    assert sorted(done.stdout.decode().splitlines()) == expected


def test_one_process_on_several_mig_devices_earns_a_note():
    job = {"gpus_per_node": 2, "gpu": {"model": "1g.10gb"}, "command": "a"}
    assert "only one MIG device" in notes(job)
    assert notes(job | {"launcher": "torch"}) == ""
