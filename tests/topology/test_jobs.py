"""Binding in rendered scripts, on each scheduler. The ranks read a made-up sysfs."""

import json
import os
import re
import shutil
import signal
import subprocess

import pytest

from benchmarks.wrapper import Rank
from hpcgen.topology.machine import read_machine
from hpcgen.topology.saved import as_json
from tests.labs.clusters import need
from tests.support import header, printed, refusal, render, write_profile
from tests.topology.hosts import Host, install, write

QUAD = Host(nodes=4, cores=16, gpus=(3, 2, 1, 0))
AMD = Host(nodes=4, cores=16, gpus=(3, 2, 1, 0), vendor="amd")
NEAR = {"0": "48-63", "1": "32-47", "2": "16-31", "3": "0-15"}
JOB = {"nodes": 2, "gpus_per_node": 2, "launcher": "mpi", "command": "true"}
FILTERS = 'echo "sees $ROCR_VISIBLE_DEVICES ${HIP_VISIBLE_DEVICES-}${CUDA_VISIBLE_DEVICES-}${GPU_DEVICE_ORDINAL-}"'


def on_host(root, env):
    return env | {"hpcgen_root": str(root), "PATH": f"{root}/bin:{env['PATH']}"}


def announced(log):
    """Each rank's GPUs and cores, in the order of the ranks."""
    found = re.findall(r"rank (\d+) of \d+: GPU (\S+), cores (\S+)", log)
    return [(gpus, cores) for _, gpus, cores in sorted(found, key=lambda rank: int(rank[0]))]


def run_here(root, job, profile="local", **variables):
    script = root / "job.sh"
    script.write_text(render({"launcher": "torch", "command": "true"} | job, profile))
    env = on_host(root, os.environ | variables)
    done = subprocess.run(["bash", script], cwd=root, env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout + done.stderr


def amd_profile(folder, parent, more=""):
    return write_profile(folder, f"extends: {parent}\nnode_types: {{mi: {{gpus: 4, gpu_vendor: amd{more}}}}}")


def test_on_each_host_ranks_get_the_cores_next_to_that_hosts_gpus(cluster):
    install(QUAD, cluster)
    job = cluster.run(render(JOB, cluster.profile))
    ranks = announced(cluster.numbered(job.log))
    assert (job.status, len(ranks)) == (0, 4), job.log
    assert ranks == [(gpu, NEAR[gpu]) for gpu, _ in ranks]


def test_amd_ranks_get_one_filter_and_the_cores_next_to_it(cluster):
    install(AMD, cluster)
    if cluster.profile == "pbs":  # its own hook knows only NVIDIA's GPUs
        cluster.configure(hook="numbers")
    job = cluster.run(render(JOB | {"command": FILTERS}, amd_profile(cluster.folder, cluster.profile)))
    ranks = announced(job.log)
    assert (job.status, len(ranks)) == (0, 4), job.log
    assert ranks == [(gpu, NEAR[gpu]) for gpu, _ in ranks]
    assert ranks[0] != ranks[1]
    assert printed(job.log, "sees") == sorted([gpu] for gpu, _ in ranks)


@pytest.mark.parametrize(
    ("variables", "gpus"),
    [
        ({}, "0123"),
        ({"HIP_VISIBLE_DEVICES": "3,1"}, "31"),
        ({"ROCR_VISIBLE_DEVICES": "2,0", "CUDA_VISIBLE_DEVICES": "2,0", "GPU_DEVICE_ORDINAL": "2,0"}, "20"),
    ],
)
def test_an_amd_job_on_this_machine(tmp_path, variables, gpus):
    job = {"gpus_per_node": len(gpus), "command": FILTERS}
    log = run_here(AMD.build(tmp_path), job, amd_profile(tmp_path, "local"), **variables)
    assert announced(log) == [(gpu, NEAR[gpu]) for gpu in gpus]
    assert printed(log, "sees") == [[",".join(gpus)]] * len(gpus)


def test_the_profile_serves_an_amd_node_whose_driver_is_out_of_sight(tmp_path):
    shutil.rmtree(AMD.build(tmp_path) / "sys/class")
    profile = amd_profile(tmp_path, "local", ", reserved_cpus: 0, gpu_cpus: [48-63, 32-47, 16-31, 0-15]")
    log = run_here(tmp_path, {}, profile, ROCR_VISIBLE_DEVICES="0,1,2,3")
    assert [cores for _, cores in announced(log)] == ["48-63", "32-47", "16-31", "1-15"]


def test_plan_shows_what_the_job_then_does(tmp_path, command):
    root = Host(nodes=8, cores=4, threads=2, sockets=2, gpus=(3, 3, 1, 7), vendor="amd").build(tmp_path)
    (root / "node.json").write_text(json.dumps(as_json(read_machine(root))))
    job = {"launcher": "torch", "command": "true", "tasks_per_node": 6, "cpus_per_task": 9}
    (root / "job.yaml").write_text(json.dumps(job))
    profile = amd_profile(root, "local")
    shown = json.loads(
        command("plan", root / "job.yaml", "-p", profile, "--topology", root / "node.json", "--json").out
    )
    assert len(shown["ranks"]) == 6
    assert announced(run_here(root, job, profile)) == [(rank["gpus"][0], rank["cpus"]) for rank in shown["ranks"]]


@pytest.mark.parametrize("variables", [{}, {"LC_ALL": "C.UTF-8"}])
def test_binding_leaves_the_programs_locale_alone(tmp_path, monkeypatch, variables):
    monkeypatch.delenv("LC_ALL", raising=False)
    job = {"gpus_per_node": 2, "command": "echo locale ${LC_ALL-unset}"}
    log = run_here(QUAD.build(tmp_path), job, CUDA_VISIBLE_DEVICES="0,1", **variables)
    assert printed(log, "locale") == [[variables.get("LC_ALL", "unset")]] * 2


@pytest.mark.long
def test_a_hung_nvidia_smi_is_not_waited_for_and_each_rank_keeps_its_gpu(tmp_path):
    root = QUAD.build(tmp_path)
    # Its child outlives the kill and keeps the pipe open, as a process stuck in the driver would.
    write(root / "bin/nvidia-smi", f"#!/bin/sh\nsetsid sleep 600 &\necho $! >>'{root}/stuck'\nwait")
    try:
        log = run_here(root, {"gpus_per_node": 2}, CUDA_VISIBLE_DEVICES="3,1")
    finally:
        stuck = (root / "stuck").read_text().split()
        for process in stuck:
            os.kill(int(process), signal.SIGKILL)
    assert ([gpu for gpu, _ in announced(log)], len(stuck)) == (["3", "1"], 1)
    assert log.count("running unbound: cannot tell which cores are next to GPU 3 (nvidia-smi is missing, fails or") == 1


def test_under_bind_scheduler_slurm_binds_and_the_wrapper_does_not(slurm):
    root = QUAD.build(slurm.folder / "host")
    slurm.env = on_host(root, slurm.env)
    keys = {"bind": "scheduler", "cpus_per_task": 4, "command": "echo step $SLURM_CPU_BIND_TYPE $SLURM_CPUS_PER_TASK"}
    slurm.program("srun", '#!/bin/sh\necho "srun $*"\nexec /usr/bin/srun "$@"')
    job = slurm.run(render(JOB | keys))
    assert (job.status, [words[-1] for words in printed(job.log, "step")]) == (0, ["4"] * 4), job.log
    assert "--cpu-bind=cores" in printed(job.log, "srun")[0]
    assert not (root / "calls").exists()


@pytest.mark.parametrize(("launcher", "slots", "cores"), [("mpi", 2, 4), ("torchrun", 1, 8)])
def test_under_bind_scheduler_an_lsf_slot_is_a_task_with_its_cores(lsf, launcher, slots, cores):
    script = render(JOB | {"bind": "scheduler", "cpus_per_task": 4, "launcher": launcher}, "lsf")
    assert f'#BSUB -n {2 * slots}\n#BSUB -R "span[ptile={slots}] affinity[core({cores})]"' in script
    assert lsf.request(lsf.submit(script, "-H")).cores_per_task == cores


def test_under_bind_scheduler_lsf_ranks_run_and_the_wrapper_does_not_bind(lsf):
    root = QUAD.build(lsf.folder / "host")
    lsf.env = on_host(root, lsf.env)
    keys = {"bind": "scheduler", "cpus_per_task": 4, "setup": "sed 's/^/cores /' $LSB_AFFINITY_HOSTFILE"}
    job = lsf.run(render(JOB | keys, "lsf"))
    assert printed(job.log, "cores") == [[host, cores] for host in ("n1", "n2") for cores in ("0,1,2,3", "4,5,6,7")]
    assert [gpu for gpu, _ in announced(job.log)] == ["3", "1", "2", "0"]
    assert not (root / "calls").exists()


def test_lsf_counts_cores_where_the_site_counts_threads(tmp_path):
    profile = write_profile(tmp_path, "extends: lsf\nnode_types: {smt: {cpus: 64, threads_per_core: 2, gpus: 4}}")
    assert "affinity[core(4)]" in str(header(JOB | {"bind": "scheduler", "cpus_per_task": 8}, profile))


@pytest.mark.parametrize("profile", ["slurm", "local"])
def test_a_scheduler_that_cannot_bind_these_ranks_is_refused(profile):
    assert "does not bind the ranks" in refusal(JOB | {"bind": "scheduler", "launcher": "openmpi"}, profile)


@pytest.mark.parametrize("profile", ["slurm", "lsf"])
@pytest.mark.parametrize("launcher", ["mpi", "openmpi", "mpich", "torch", "torchrun", "deepspeed"])
def test_only_numbers_change_with_the_count_of_nodes_and_ranks(profile, launcher):
    def words(nodes, gpus, ranks):
        keys = {"nodes": nodes, "gpus_per_node": gpus, "tasks_per_node": ranks, "launcher": launcher}
        script = render(JOB | keys | {"gpu": {"mps": True}}, profile).rpartition("# Checksum")[0]
        return re.sub(r"\d+", "N", script).replace("\\\n", "").split()

    assert words(2, 2, 2) == words(4096, 8, 128)


def test_a_rank_touches_no_shared_file(tmp_path):
    need(shutil.which("strace"), "strace is missing")
    rank = Rank(tmp_path, 16)
    assert "GPU 5, cores 120-127,248-255" in rank.log(5)
    assert rank.shared_files() == set()
    rank.words[3] = f": >marker; {rank.words[3]}"
    assert rank.shared_files() == {"marker"}


@pytest.mark.long
def test_a_slow_nvidia_smi_does_not_cost_the_binding(tmp_path):
    root = QUAD.build(tmp_path)
    program = root / "bin/nvidia-smi"
    program.write_text(program.read_text().replace("\n", "\nsleep 20\n", 1))
    (root / "job.sh").write_text(render({"launcher": "torch", "gpus": 2, "command": "true"}, "lsf"))
    env = on_host(root, os.environ | {"CUDA_VISIBLE_DEVICES": "0,1"})
    done = subprocess.run(["bash", "job.sh"], cwd=root, env=env, capture_output=True, text=True)
    assert announced(done.stderr) == [("0", NEAR["0"]), ("1", NEAR["1"])]
