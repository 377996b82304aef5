"""The real launchers, on both nodes of the Slurm lab and of the stand-ins."""

import os
import shutil
import uuid

import pytest

from tests.labs.clusters import wait_until
from tests.support import EXAMPLES, printed, render, write_profile
from tests.training.jobs import LAUNCHERS, PER_NODE, example, need_launcher, workers_that_trained

SHOW = (
    'echo "SEEN $RANK $LOCAL_RANK/$LOCAL_WORLD_SIZE $WORLD_SIZE $(uname -n) $CUDA_VISIBLE_DEVICES $HPCGEN_GPU'
    ' $MASTER_ADDR $OMP_NUM_THREADS $HPCGEN_RANK/$HPCGEN_SIZE"; echo "GIVEN $(uname -n) ${SLURM_STEP_GPUS-}"'
)
DEEPSPEED_BY_SSH = """\
compute_environment: LOCAL_MACHINE
distributed_type: DEEPSPEED
deepspeed_config: {deepspeed_multinode_launcher: pdsh, deepspeed_hostfile: hosts, zero_stage: 2}
gpu_ids: 0,1
num_machines: 5
num_processes: 40
main_process_ip: elsewhere.invalid
use_cpu: false
"""


@pytest.fixture(autouse=True)
def _on_cpus(monkeypatch, tmp_path):
    monkeypatch.setenv("DS_ACCELERATOR", "cpu")
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))


def assert_each_worker_knows_its_place(cluster, log, per_node):
    seen, size = printed(cluster.numbered(log), "SEEN"), 2 * per_node
    assert len(seen) == size, log
    hosts = [seen[0][3], seen[-1][3]]
    assert sorted(hosts) == ["n1", "n2"]
    fixed = {"lsf": {"n1": "3,1", "n2": "2,0"}, "pbs": dict.fromkeys(hosts, "0,1")}
    given = fixed.get(cluster.profile) or dict(printed(log, "GIVEN"))
    master = hosts[0] + ".lab.example" * (cluster.profile == "pbs")
    for rank, words in enumerate(seen):
        host, local = hosts[rank // per_node], rank % per_node
        gpus = ",".join(given[host].split(",")[:per_node])
        assert " ".join(words) == f"{rank} {local}/{per_node} {size} {host} {gpus} {local} {master} 1 {rank}/{size}"


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_example_trains_across_two_nodes(cluster, launcher):
    """With one worker on each, since importing PyTorch is slow. The next two tests have more."""
    need_launcher(launcher)
    cluster.env |= {"CUDA_VISIBLE_DEVICES": "7,6", "MASTER_ADDR": "stale.invalid", "OMP_NUM_THREADS": "64"}
    cluster.export(**{name: os.environ[name] for name in ("DS_ACCELERATOR", "HF_HOME")})
    cluster.program("ssh", "#!/bin/sh\necho USED ssh; exit 1\n")
    shutil.copy(EXAMPLES / "train.py", cluster.folder)
    job = example(launcher) | {"gpus_per_node": 1, "cpus_per_task": 1}
    job["command"] = f"{SHOW}; {job['command']}"
    done = cluster.run(render(job, cluster.profile), timeout=200)
    assert done.status == 0, done.log
    assert workers_that_trained(done.log) == 2
    assert_each_worker_knows_its_place(cluster, done.log, per_node=1)
    assert "USED ssh" not in done.log


@pytest.mark.parametrize(
    ("scheduler", "launcher", "victim"),
    [
        *((scheduler, "torch", victim) for scheduler in ("slurm", "lsf", "pbs") for victim in (0, 3)),
        ("slurm", "torchrun", 3),
        ("lsf", "torchrun", 0),
        ("lsf", "deepspeed", 3),
    ],
)
def test_a_killed_worker_ends_the_job(request, scheduler, launcher, victim):
    if launcher != "torch":
        need_launcher(launcher)
    cluster = request.getfixturevalue(scheduler)
    command = f"""
        {SHOW}
        touch up.$RANK
        ((RANK == {victim})) || exec -a "$PWD/worker" sleep 600
        until [[ $(echo up.*) == 'up.0 up.1 up.2 up.3' ]]; do sleep 0.1; done
        kill -KILL $$
    """
    job = {"nodes": 2, "gpus_per_node": 2, "launcher": launcher, "command": command, "cleanup": "echo CLEANED up"}
    done = cluster.run(render(job, cluster.profile), timeout=200)
    assert done.status, done.log
    assert_each_worker_knows_its_place(cluster, done.log, per_node=2)
    assert printed(done.log, "CLEANED") == [["up"]]
    wait_until(lambda: not cluster.processes(f"{cluster.folder}/worker"))


def test_a_saved_accelerate_configuration_decides_neither_shape_nor_gpus_nor_ssh(lsf):
    need_launcher("accelerate")
    need_launcher("deepspeed")
    (lsf.folder / "saved.yaml").write_text(DEEPSPEED_BY_SSH)
    job = {
        "nodes": 2,
        "gpus_per_node": 2,
        "launcher": "accelerate",
        "launcher_args": ["--config_file", "saved.yaml"],
        "command": f'{SHOW}; echo "STAGE $ACCELERATE_DEEPSPEED_ZERO_STAGE"',
    }
    done = lsf.run(render(job, "lsf"), timeout=200)
    assert_each_worker_knows_its_place(lsf, done.log, per_node=2)
    assert printed(done.log, "STAGE") == [["2"]] * 4
    assert not (lsf.folder / ".deepspeed_env").exists()


def test_a_node_that_never_joins_ends_the_job_at_the_rendezvous_timeout(lsf):
    need_launcher("torchrun")
    real = shutil.which("torchrun", path=lsf.env["PATH"])
    lsf.program("torchrun", f'#!/bin/bash\n[[ $* == *--node_rank=1* ]] && exec sleep 600\nexec {real} "$@"\n')
    job = {"nodes": 2, "launcher": "torchrun", "command": "echo SEEN it", "timeouts": {"rendezvous": "1s"}}
    done = lsf.run(render(job, "lsf"))
    assert done.status
    assert "1/2 clients joined" in done.log
    assert not printed(done.log, "SEEN")


@pytest.mark.parametrize(("scheduler", "launcher"), [*(("slurm", name) for name in PER_NODE), ("lsf", "torchrun")])
def test_a_launcher_that_is_missing_on_one_node_is_named(request, tmp_path, scheduler, launcher):
    cluster = request.getfixturevalue(scheduler)
    waits = cluster.program("waits", "#!/bin/sh\nexec sleep 600\n")
    # Each node has a /tmp of its own, and `setup` runs on the first.
    path = f"/tmp/{launcher}-{uuid.uuid4()}"
    profile = write_profile(tmp_path, f"extends: {scheduler}\nprograms: {{{launcher}: {path}}}\n")
    job = {"nodes": 2, "launcher": launcher, "setup": f"cp {waits} {path}", "command": "true", "cleanup": f"rm {path}"}
    done = cluster.run(render(job, profile))
    assert done.status
    assert done.log.count(f"error: the program {path} is missing") == 1, done.log


def test_the_master_is_the_host_of_rank_0_where_slurm_numbers_its_tasks_otherwise(slurm):
    job = {
        "nodes": 2,
        "tasks_per_node": 2,
        "launcher": "torch",
        "command": 'echo "SEEN $RANK $(uname -n) $MASTER_ADDR"',
    }
    job["launcher_args"] = ["--distribution=cyclic"]
    seen = printed(slurm.run(render(job, "slurm")).log, "SEEN")
    assert [rank for rank, _, _ in seen] == ["0", "1", "2", "3"]
    assert [host == master for _, host, master in seen] == [True, True, False, False]


def test_array_elements_on_one_node_meet_at_ports_of_their_own(cluster):
    job = {"array": "1-3", "launcher": "torch", "command": 'echo "SEEN $MASTER_PORT"'}
    ports = {int(port) for (port,) in printed(cluster.run(render(job, cluster.profile)).log, "SEEN")}
    assert len(ports) == 3
    assert all(1024 <= port < 32768 for port in ports)


@pytest.mark.long
def test_two_jobs_run_at_once_on_one_node(slurm):
    """The second all-reduces only after the first has ended, which under a shared store would fail."""
    need_launcher("torchrun")
    (slurm.folder / "meet.py").write_text(
        "import os, sys, time, torch, torch.distributed as dist\n"
        "name, other, value = sys.argv[1:]\n"
        "dist.init_process_group('gloo')\n"
        "open(name, 'w').close()\n"
        "while not os.path.exists(other): time.sleep(0.05)\n"
        "total = torch.tensor(int(value))\n"
        "dist.all_reduce(total)\n"
        "os.write(1, f'SUM {total} {os.uname().nodename}\\n'.encode())\n"
        "dist.destroy_process_group()\n"
    )
    jobs = [
        slurm.submit(render({"tasks": 2, "launcher": "torchrun", "command": command}, "slurm"), "--nodelist=n1")
        for command in ("python meet.py first second 1", "python meet.py second first-ended 10")
    ]
    first = slurm.wait(jobs[0], 200)
    (slurm.folder / "first-ended").touch()
    second = slurm.wait(jobs[1], 200)
    assert (first.status, printed(first.log, "SUM")) == (0, [["2", "n1"]] * 2), first.log
    assert (second.status, printed(second.log, "SUM")) == (0, [["20", "n1"]] * 2), second.log
