"""Apptainer, Singularity and pyxis: a container for each rank, or for each node's launcher."""

import os
import shutil

import pytest

from tests.containers.runtimes import PYTHON_MOUNTS, apptainer, recorded, stand_in
from tests.labs.clusters import wait_until
from tests.support import EXAMPLES, printed, render, write_profile
from tests.topology.hosts import write
from tests.training.jobs import example, need_launcher, program, run, workers_that_trained
from tests.training.test_timeouts import PATCHED, fake_torch

AWKWARD = 'it\'s "$(echo run)" `echo run` \\ é,=\n2'
SHOW = 'echo "SEEN $RANK $(uname -n) $WHERE $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $MASTER_ADDR $FROM_ENV $FROM_SETUP"'
# The shell above the handler would die of the signal.
SAVES = """
    bash -c 'trap "echo SAVED $RANK $WHERE; exit" USR1; touch up.$RANK; while :; do sleep 0.1; done'
    echo ENDED $RANK"""


def install(folder, kind):
    real, _, runtime = kind.rpartition(" ")
    return apptainer(folder, runtime) if real else stand_in(folder, runtime)


@pytest.mark.parametrize(
    ("scheduler", "kind"),
    [("slurm", "real apptainer"), ("lsf", "real apptainer"), ("lsf", "singularity"), ("slurm", "pyxis")],
)
def test_each_ranks_gpu_and_variables_win_over_the_images(request, scheduler, kind):
    cluster = request.getfixturevalue(scheduler)
    job = {
        "nodes": 2,
        "gpus_per_node": 2,
        "gpu": {"visible": "own"},
        "cpus_per_task": 2,
        "launcher": "torch",
        "env": {"FROM_ENV": "job"},
        "setup": "export OTHER=1 FROM_SETUP=job",
        "container": install(cluster.bin.parent, kind),
        "command": SHOW,
    }
    done = cluster.run(render(job, scheduler))
    seen = printed(done.log, "SEEN")
    assert len(seen) == 4, done.log
    for number, (rank, host, where, gpu, *variables) in enumerate(seen):
        assert (rank, where, variables) == (str(number), "image", ["2", seen[0][1], "job", "job"])
        assert f"hpcgen on {host}: rank {rank} of 4: GPU {gpu}," in done.log
    assert len({(host, gpu) for _, host, _, gpu, *_ in seen}) == 4


@pytest.mark.parametrize(("scheduler", "kind"), [("lsf", "real apptainer"), ("slurm", "pyxis")])
def test_a_farms_members_have_their_own_gpus_and_their_hooks_inside(request, scheduler, kind):
    cluster = request.getfixturevalue(scheduler)
    job = {"nodes": 2, "gpus_per_node": 2, "array": "0-3", "farm": True, "container": install(cluster.bin.parent, kind)}
    job |= {"node_setup": "NODE=$(uname -n)", "rank_setup": "MINE=$WHERE:$NODE"}
    command = """
        echo SEEN $MINE $(uname -n) $CUDA_VISIBLE_DEVICES >>seen
        until (($(wc -l <seen) == 4)); do sleep 0.1; done"""
    assert cluster.run(render(job | {"command": command}, scheduler)).status == 0
    seen = printed((cluster.folder / "seen").read_text(), "SEEN")
    assert [mine for mine, *_ in seen] == [f"image:{host}" for _, host, _ in seen]
    assert len({(host, int(gpu)) for _, host, gpu in seen}) == 4


@pytest.mark.parametrize("kind", ["real apptainer", "real singularity", "singularity"])
@pytest.mark.parametrize("setup", ["", "INSIDE=$WHERE-$HPCGEN_RANK-$1"])
def test_binding_mounts_setup_and_text_hold_inside(tmp_path, kind, setup):
    write(tmp_path / "my data/file", "mounted")
    inside = "/data" if "real" in kind else "$PWD/my data"
    container = install(tmp_path, kind) | {"setup": setup, "mounts": [f"my data:{inside}:ro", "."]}
    command = f"""
        echo "SEEN $RANK $(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status) $(<"{inside}/file") $INSIDE"
        printf %s "$FROM_ENV" >text.$RANK
        printf %s "$2" >word.$RANK"""
    job = {"launcher": "torch", "tasks": 2, "container": container, "command": command}
    job["env"] = {"FROM_ENV": AWKWARD.replace("$", "$$")}
    done = run(tmp_path, job, "--", "first", AWKWARD)
    seen = printed(done.stdout, "SEEN")
    assert len(seen) == 2, done.stderr
    for rank, cores, *rest in seen:
        assert f"rank {rank} of 2: GPU none, cores {cores}\n" in done.stderr
        assert rest == ["mounted", *[f"image-{rank}-first"] * bool(setup)]
        assert (tmp_path / f"text.{rank}").read_text() == (tmp_path / f"word.{rank}").read_text() == AWKWARD
    assert seen[0][1] != seen[1][1] or len(os.sched_getaffinity(0)) == 1
    assert "INFO" not in done.stderr


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_mpi_ranks_in_real_containers_find_each_other(slurm, tmp_path, mpi_hello, mpi):
    slurm.env["APPTAINER_CLEANENV"] = "1"
    shutil.copy(mpi_hello(mpi), slurm.folder / "hello")
    container = apptainer(slurm.bin.parent) | {"mounts": ["/usr", "/etc/alternatives"]}
    profile = write_profile(tmp_path, "extends: slurm\nprograms: {mpich: mpiexec.mpich}\n")
    done = slurm.run(render({"nodes": 2, "launcher": mpi, "container": container, "command": ["./hello"]}, profile))
    assert done.status == 0, done.log
    assert done.log.count("size=2 sum=1") == 2


def test_a_failure_in_setup_stops_the_job_before_the_program(tmp_path):
    container = stand_in(tmp_path, "apptainer") | {"setup": "grep -q absent /dev/null\necho too far"}
    done = run(tmp_path, {"container": container, "command": "echo too far"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "container.setup: grep -q absent /dev/null ended with status 1" in done.stderr


def test_in_a_script_only_launch_goes_inside(tmp_path):
    script = "echo ${WHERE-host}\nfor FROM_ENV in a b; do export FROM_ENV; launch sh -c 'echo $WHERE $FROM_ENV'; done"
    done = run(tmp_path, {"container": stand_in(tmp_path, "apptainer"), "script": script})
    assert done.stdout == "host\nimage a\nimage b\n"


def test_amd_gpus_go_in_by_their_own_option_and_variable(tmp_path):
    profile = write_profile(tmp_path, "extends: local\nnode_types:\n  desk: {gpus: 4, gpu_vendor: amd}\n")
    container = stand_in(tmp_path, "apptainer", ROCR_VISIBLE_DEVICES="9")
    job = {"container": container, "command": "echo $ROCR_VISIBLE_DEVICES"}
    assert run(tmp_path, job, "-p", profile, ROCR_VISIBLE_DEVICES="2").stdout == "2\n"
    assert (recorded(tmp_path)["rocm"], recorded(tmp_path)["nv"]) == (True, False)


def test_the_patch_works_where_the_hosts_tmp_is_out_of_sight(tmp_path):
    fake_torch(tmp_path)
    container = apptainer(tmp_path) | {"mounts": PYTHON_MOUNTS, "setup": "PYTHONPATH=/elsewhere"}
    container["args"].append("--contain")
    command = "python limits.py; echo ${PYTHONPATH#*:}"
    done = run(tmp_path, {"container": container, "command": command, "timeouts": PATCHED})
    assert done.stdout == "LIMITS 0:01:30 0:01:30\n/elsewhere\n", done.stderr


@pytest.mark.long
def test_the_example_trains_in_a_real_container(tmp_path):
    need_launcher("torchrun")
    shutil.copy(EXAMPLES / "train.py", tmp_path)
    (tmp_path / "datasets").mkdir()
    job, container = example("container"), apptainer(tmp_path)
    job["container"] |= container | {"mounts": job["container"]["mounts"] + PYTHON_MOUNTS}
    done = run(tmp_path, job | {"tasks_per_node": 2, "timeouts": PATCHED}, HOME=str(tmp_path))
    assert done.returncode == 0, done.stderr
    assert workers_that_trained(done.stdout) == done.stderr.count("patch_torch applied") == 2


@pytest.mark.parametrize(("scheduler", "kind"), [("slurm", "pyxis"), ("lsf", "apptainer")])
def test_a_launcher_of_the_image_runs_inside_after_setup(request, scheduler, kind):
    cluster = request.getfixturevalue(scheduler)
    worker = 'RANK=${3#*=} LOCAL_RANK=0 WORLD_SIZE=2 exec "${@:7}"'
    program(cluster.folder, "torchrun", worker)
    container = install(cluster.bin.parent, kind) | {"setup": "PATH=$PWD/bin:$PATH FROM_SETUP=inside"}
    job = {"nodes": 2, "gpus": 2, "launcher": "torchrun", "container": container, "command": SHOW}
    done = cluster.run(render(job | {"env": {"FROM_ENV": "job"}}, scheduler))
    seen = printed(done.log, "SEEN")
    assert [[rank, where, *rest] for rank, _, where, _, *rest in seen] == [
        [rank, "image", "1", seen[0][1], "job", "inside"] for rank in "01"
    ], done.log
    assert all(gpu in "0123" for _, _, _, gpu, *_ in seen)


def test_pyxis_serves_a_single_process_too(slurm):
    job = {"gpus": 1, "container": stand_in(slurm.bin.parent, "pyxis", NVIDIA_VISIBLE_DEVICES="void")}
    done = slurm.run(render(job | {"command": 'echo "SEEN $WHERE $NVIDIA_VISIBLE_DEVICES"'}, "slurm"))
    assert printed(done.log, "SEEN") == [["image", "all"]], done.log
    assert recorded(slurm.folder)["container_mounts"] == [f"{slurm.folder}:{slurm.folder}"]


@pytest.mark.parametrize(
    ("scheduler", "kind"), [("slurm", "real apptainer"), ("lsf", "real apptainer"), ("slurm", "pyxis")]
)
def test_the_warning_of_the_time_limit_crosses_the_container(request, scheduler, kind):
    cluster = request.getfixturevalue(scheduler)
    job = {"nodes": 2, "launcher": "torch", "walltime": "1h", "checkpoint": {"before": "5m"}, "command": SAVES}
    number = cluster.submit(render(job | {"container": install(cluster.bin.parent, kind)}, scheduler))
    wait_until(lambda: len(list(cluster.folder.glob("up.*"))) == 2, 90)
    cluster.command(
        *(["scancel", "--batch", "--signal=URG"] if scheduler == "slurm" else ["bkill", "-s", "URG"]), number
    )
    done = cluster.wait(number)
    assert printed(done.log, "SAVED") == [["0", "image"], ["1", "image"]], done.log
    assert printed(done.log, "ENDED") == []
    assert done.status == 75


@pytest.mark.parametrize("runtime", ["apptainer", "singularity", "docker", "podman"])
def test_a_missing_runtime_is_named_once(tmp_path, runtime):
    profile = write_profile(tmp_path, f"extends: local\nprograms: {{{runtime}: no-{runtime}}}\n")
    job = {"launcher": "torch", "tasks": 2, "container": {"runtime": runtime, "image": "x"}, "command": "true"}
    done = run(tmp_path, job, "-p", profile)
    assert done.returncode == 1
    assert done.stderr.count(f"no-{runtime}") == done.stderr.count(f"runtime no-{runtime} is missing") == 1


def test_a_slurm_without_pyxis_says_so(slurm):
    done = slurm.run(render({"container": {"runtime": "pyxis", "image": "x"}, "command": "true"}, "slurm"))
    assert done.status == 1
    assert "error: this srun has no pyxis plugin" in done.log
