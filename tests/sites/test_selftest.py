"""`selftest` on real Slurm and on the stand-ins. Its GPUs, and where named their NUMA nodes, are made up."""

import os
import re
import shutil
import signal
import subprocess
import tempfile

import pytest

from hpcgen.admin.selftest.findings import LOG_SECONDS
from hpcgen.admin.selftest.job import plan_test
from hpcgen.files import PROFILES
from hpcgen.spec.documents import from_setting
from hpcgen.spec.profiles import load_profile
from hpcgen.templating import write_script
from tests.labs.clusters import need, wait_until
from tests.labs.lsf import Host as LsfHost
from tests.support import HPCGEN, cli, write_profile
from tests.topology.hosts import Host, install

NEAR, SHARED, WORLD = "Cores near their GPU", "Cores not shared", "One MPI world"
ONCE, ALLOCATED = "Every GPU used once", "GPUs from this job's allocation"
STARTED, DELIVERED = "Every rank started", "Environment delivered"


def selftest(cluster, profile="", *options, mpi=False):
    """The output, and the checks by result. Without `mpi` the compiler fails, which saves time."""
    if mpi:
        need(shutil.which("mpicc.openmpi"), "mpicc.openmpi is missing: install libopenmpi-dev")
    else:
        cluster.export(MPICC="false")
    if not (cluster.bin / "nvidia-smi").exists():  # hide any real one
        cluster.program("nvidia-smi", "#!/bin/sh\nexit 9\n")
    path = write_profile(cluster.folder, profile if "extends:" in profile else f"extends: {cluster.profile}\n{profile}")
    result = cluster.command(*HPCGEN, "selftest", "-p", path, *options)
    checks = {"passed": [], "FAILED": [], "not checked": []}
    for outcome, title in re.findall(r"^(passed|FAILED|not checked) +([^:\n]+)", result.stdout, re.MULTILINE):
        checks[outcome].append(title)
    assert result.returncode == bool(checks["FAILED"]), result.stderr
    return cluster.numbered(result.stdout), checks


def with_numa(cluster, gpus=(1, 0, 1, 0), vendor="nvidia"):
    """CPUs 0 and 1 become NUMA nodes with these GPUs. The affinity masks stay real."""
    need({0, 1} <= os.sched_getaffinity(0), "this needs CPUs 0 and 1")
    install(Host(nodes=2, cores=1, gpus=gpus, vendor=vendor), cluster, ["nvidia-smi"])


def srun_that_runs(slurm, *words):
    """A profile whose srun starts each task through these words."""
    skip_options = "n=1; while [[ ${!n} == -* ]]; do ((n++)); done"
    command = f'exec srun "${{@:1:n-1}}" {" ".join(words)} "${{@:n}}"'
    slurm.program("site-srun", f"#!/bin/bash\n{skip_options}\n{command}\n")
    return "programs: {srun: site-srun}"


def test_the_probed_profile_passes(cluster):
    probed = cluster.command(*HPCGEN, "profile", "probe").stdout
    output, checks = selftest(cluster, probed, mpi=True)
    assert (checks["passed"], checks["not checked"]) == ([STARTED, ONCE, ALLOCATED, DELIVERED, WORLD], [NEAR, SHARED])
    assert re.findall(r"^(\d) +(n\d) +\d", output, re.MULTILINE) == [("0", "n1"), ("1", "n1"), ("2", "n2"), ("3", "n2")]
    assert "Verdict: passed (5 passed, 2 not checked)" in output
    assert sorted(path.suffix for path in cluster.folder.iterdir()) == [".out", ".sh", ".yaml"]


def test_with_a_topology_every_check_passes(cluster):
    with_numa(cluster, gpus=(0, 1, 1, 0) if cluster.profile != "lsf" else (1, 1, 0, 0))
    cluster.hold_gpus("n1", 2)
    output, checks = selftest(cluster, "mpi: openmpi\nprograms: {openmpi: mpirun.openmpi}", mpi=True)
    assert len(checks["passed"]) == 7, output
    assert "built with mpicc.openmpi" in output
    assert re.search(r"^0 +n1 +([02]|GPU-\S+) +\S+:00.0 +1 +1 *$", output, re.MULTILINE)


@pytest.mark.parametrize(("compiler", "plugin"), [("openmpi", "pmi2"), ("mpich", "pmix")])
def test_the_wrong_plug_in_fails_the_mpi_check_alone(slurm, compiler, plugin):
    need(shutil.which(f"mpicc.{compiler}"), f"mpicc.{compiler} is missing")
    slurm.env["MPICC"] = f"mpicc.{compiler}"
    output, checks = selftest(slurm, f"slurm: {{mpi_plugin: {plugin}}}", mpi=True)
    assert checks["FAILED"] == [WORLD]
    assert re.search(f"{WORLD}: .*status", output)
    assert f"Change `slurm.mpi_plugin` (now {plugin})" in output


def test_a_plug_in_that_does_not_exist_is_named(slurm):
    output, checks = selftest(slurm, "slurm: {mpi_plugin: pmi9}")
    assert checks["FAILED"] == [STARTED]
    assert "`slurm.mpi_plugin` (now pmi9)" in output


def test_more_ranks_than_gpus_fail(slurm):
    output, checks = selftest(slurm, "defaults: {tasks_per_node: 3}")
    assert checks["FAILED"] == [ONCE]
    assert re.search(r"ranks 0 and 1 share GPU \d on n1\n.*`defaults.tasks_per_node`", output)


def test_a_site_wrapper_that_gives_all_ranks_one_gpu_fails(slurm):
    slurm.alone()
    output, checks = selftest(slurm, srun_that_runs(slurm, "env", "CUDA_VISIBLE_DEVICES=0"))
    assert checks["FAILED"] == [ONCE]
    assert re.search(r"ranks 0 and 1 share GPU 0 on n1\n.*`slurm.gpu_request`.*`programs`", output)


def test_another_jobs_gpus_fail(slurm):
    with_numa(slurm)
    slurm.hold_gpus("n2", 2)
    output, checks = selftest(slurm, srun_that_runs(slurm, "env", "CUDA_VISIBLE_DEVICES=0,1"))
    assert checks["FAILED"] == [ALLOCATED]
    assert "rank 2 has GPU 0 on n2, where the job holds 2-3" in output


def test_a_lost_variable_fails(slurm):
    output, checks = selftest(slurm, srun_that_runs(slurm, "env", "-u", "SELFTEST_SETUP"))
    assert checks["FAILED"] == [DELIVERED]
    assert "`programs.srun`" in output


def test_unbound_ranks_fail(lsf):
    with_numa(lsf)
    output, checks = selftest(lsf, "mpi: blaunch\ndefaults: {bind: none}")
    assert checks["FAILED"] == [NEAR, SHARED]
    assert "Set `defaults.bind: gpu`" in output


def test_gpus_that_the_kernel_cannot_place_need_the_sites_map(lsf):
    with_numa(lsf, gpus=(-1,) * 4)
    output, checks = selftest(lsf, "mpi: blaunch")
    assert checks["FAILED"] == [SHARED]
    assert "`gpu_cpus`" in output
    _, checks = selftest(lsf, "mpi: blaunch\nnode_types: {n: {gpu_cpus: [0, 0, 1, 1]}}")
    assert (checks["FAILED"], checks["not checked"]) == ([], [NEAR, WORLD])


def test_gpus_renumbered_by_a_cgroup_are_no_failure(lsf):
    lsf.configure(renumber_gpus=True)
    assert ALLOCATED in selftest(lsf, "mpi: blaunch")[1]["not checked"]
    with_numa(lsf, gpus=(1, 0))
    assert ALLOCATED in selftest(lsf, "mpi: blaunch")[1]["passed"]


def test_amd_gpus_are_found_without_nvidia_smi(slurm):
    with_numa(slurm, vendor="amd")
    slurm.alone()
    output, checks = selftest(slurm, "node_types: {n: {gpu_vendor: amd}}")
    assert checks["not checked"] == [WORLD], output
    assert checks["FAILED"] == []


@pytest.mark.parametrize(
    ("settings", "profile"),
    [
        ({}, "mpi: blaunch\ndefaults: {gpu: {visible: all}}"),
        ({"csm": True}, "mpi: jsrun\nlsf: {allocation: nodes}"),
        ({"version": "10.1.0.2"}, "extends: lsf-legacy\nmpi: blaunch"),
        ({"parse_script": True}, "mpi: blaunch\nsubmit: {form: file}"),
    ],
    ids=["visible-all", "jsrun", "legacy", "file"],
)
def test_other_kinds_of_lsf_site_pass(lsf, settings, profile):
    lsf.configure(**settings)
    output, checks = selftest(lsf, profile)
    assert checks["passed"] == [STARTED, ONCE, ALLOCATED, DELIVERED], output
    assert checks["FAILED"] == []


@pytest.mark.parametrize("settings", ["gpu_request: gpus-per-node", "gpu_request: step, directives: [--exclusive]"])
def test_the_gpu_requests_of_the_built_in_sites_pass_on_slurm(slurm, settings):
    slurm.alone()
    output, checks = selftest(slurm, f"slurm: {{{settings}}}")
    assert {STARTED, ONCE, ALLOCATED, DELIVERED} <= {*checks["passed"]}, output


@pytest.mark.parametrize("has_a_namesake", [False, True])
def test_a_folder_that_the_nodes_cannot_see_is_named(slurm, has_a_namesake):
    slurm.env["MPICC"] = "false"
    with tempfile.TemporaryDirectory(dir="/tmp") as private:
        if has_a_namesake:  # as Slurm makes one itself from 23.02, and then the job succeeds
            slurm.command("srun", "--nodes=2", "mkdir", private)
        result = cli("selftest", "-p", "slurm", env=slurm.env, cwd=private, timeout=LOG_SECONDS - 5)
    assert (result.returncode, result.stdout) == (1, "")
    assert "a folder that the compute nodes can write to" in result.stderr


def test_lsf_may_count_gpus_by_their_device_files(lsf):
    with_numa(lsf)
    minors = {"0": "2", "1": "0", "2": "3", "3": "1"}
    lsf.configure(gpu_minors=minors)
    for number, minor in minors.items():
        bus = Host(nodes=2, cores=1).bus(int(number))
        with open(lsf.folder / f"root/proc/driver/nvidia/gpus/{bus}/information", "a") as file:
            file.write(f"\nDevice Minor: \t {minor}\n")
    assert ALLOCATED in selftest(lsf, "mpi: blaunch")[1]["passed"]


def test_a_gpu_count_that_lsf_multiplies_fails(lsf):
    lsf.configure(gpu_scope="slot")
    output, checks = selftest(lsf, "mpi: blaunch\nlsf: {gpu_scope: host}")
    assert checks["FAILED"] == [ALLOCATED]
    assert re.search(r"asked for 2 GPUs on n1, and holds 4\n.*`lsf.gpu_scope`", output)


def test_a_host_that_gives_no_gpu_is_quoted(lsf):
    lsf.configure(hosts={"n1": LsfHost(), "n2": LsfHost(gpu_variable="empty")})
    output, checks = selftest(lsf, "mpi: blaunch")
    assert checks["FAILED"] == [STARTED]
    assert re.search(r"\| .*this host gave the job no GPU", output)


def test_a_job_that_dies_in_its_set_up_fails(lsf):
    output, checks = selftest(lsf, "defaults: {modules: [nothing]}")
    assert (checks["FAILED"], checks["passed"]) == ([STARTED], [])
    assert "`defaults.modules`" in output


def test_an_interrupt_cancels_the_job(lsf):
    lsf.hold_gpus("n1", 4)
    with subprocess.Popen(
        [*HPCGEN, "selftest", "-p", "lsf"],
        env=lsf.env,
        cwd=lsf.folder,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        job = wait_until(lambda: re.match(r"job (\d+): pending", process.stderr.readline()))[1]
        process.send_signal(signal.SIGINT)
        assert f"job {job} was cancelled" in process.stderr.read()
    assert (process.returncode, lsf.wait(job).state) == (1, "EXIT")


def test_render_prints_a_script_that_can_be_submitted_by_hand(slurm):
    slurm.env["MPICC"] = "false"
    assert slurm.run(cli("selftest", "-p", "slurm", "--render").stdout).log.count("SELFTEST\trank\t") == 4


@pytest.mark.parametrize("file", sorted({*PROFILES.glob("*.yaml")} - {PROFILES / "local.yaml"}), ids=lambda f: f.stem)
def test_each_built_in_site_takes_the_test_job(file):
    plan, notes = plan_test(load_profile(str(file)), [from_setting("account=proj42")], force=False)
    assert (plan.request.nodes, [note for note in notes if note.code != "notice"]) == (2, [])
    assert plan.ranks_per_node == plan.request.gpus_per_node >= 2
    assert subprocess.run(["bash", "-n"], input=write_script(plan), text=True).returncode == 0


def test_the_job_shrinks_to_what_the_site_has(tmp_path):
    text = "extends: slurm\nqueues: {cpu: {max_gpus: 0}, gpu: {max_nodes: 1, max_gpus: 1}}"
    plan = plan_test(load_profile(str(write_profile(tmp_path, text))), [], force=False).plan
    assert (plan.queue, plan.request.nodes, plan.request.gpus_per_node) == ("gpu", 1, 1)


@pytest.mark.parametrize(("site", "expected"), [("lumi", "--set account=VALUE"), ("local", "has no scheduler")])
def test_a_site_that_cannot_be_tested_yet_says_why(site, expected):
    result = cli("selftest", "-p", site, "--render")
    assert (result.returncode, result.stdout) == (1, "")
    assert expected in result.stderr
