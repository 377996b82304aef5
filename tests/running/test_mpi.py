"""Real MPI programs on two hosts whose GPU lists differ."""

import re

import pytest

from tests.labs.lsf import Host
from tests.support import EXAMPLES, cli, printed, render, write_profile

PROGRAMS = "programs: {openmpi: mpirun.openmpi, mpich: mpiexec.mpich}"
REPORT = "echo RANK $HPCGEN_RANK $HOSTNAME $CUDA_VISIBLE_DEVICES"


def hellos(log):
    """Each rank's host and GPUs, in rank order, once the ranks have shown that they form one world."""
    found = sorted(re.findall(r"hello rank=(\d+) size=(\d+) sum=(\d+) host=(\S+) gpus=(\S+)", log))
    size = len(found)
    assert [row[:3] for row in found] == [(str(n), str(size), str(sum(range(size)))) for n in range(size)], log
    return [row[3:] for row in found]


@pytest.mark.parametrize(
    ("launcher", "mpi", "plugin"),
    [
        ("srun", "openmpi", "pmix"),
        ("srun", "mpich", "pmi2"),
        ("openmpi", "openmpi", "none"),
        ("mpich", "mpich", "none"),
    ],
)
def test_on_slurm_beside_another_job(slurm, mpi_hello, launcher, mpi, plugin):
    slurm.hold_gpus("n1", 2)
    profile = write_profile(slurm.folder, f"extends: slurm\nslurm: {{mpi_plugin: {plugin}}}\n{PROGRAMS}")
    job = {"nodes": 2, "gpus_per_node": 2, "launcher": launcher, "command": [mpi_hello(mpi)]}
    done = slurm.run(render(job, profile))
    assert hellos(done.log) == [("n1", "2"), ("n1", "3"), ("n2", "0"), ("n2", "1")]
    assert done.status == 0 or "MPI_Finalize hung" in done.log


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_on_lsf(lsf, mpi_hello, mpi):
    lsf.env["CUDA_VISIBLE_DEVICES"] = "7"  # the submitter's
    profile = write_profile(lsf.folder, f"extends: lsf\n{PROGRAMS}")
    done = lsf.run(render({"nodes": 2, "gpus_per_node": 2, "launcher": mpi, "command": [mpi_hello(mpi)]}, profile))
    assert hellos(done.log) == [("n1", "3"), ("n1", "1"), ("n2", "2"), ("n2", "0")]
    assert done.status == 0 or "MPI_Finalize hung" in done.log


def test_the_example_through_a_pipe(cluster, mpi_hello):
    cluster.env["SLURM_MPI_TYPE"] = "pmix"
    (cluster.folder / "solver").symlink_to(mpi_hello("openmpi"))
    done = cluster.run(cli("render", EXAMPLES / "mpi.yaml", "-p", cluster.profile).stdout)
    assert sorted(hellos(done.log)) == [(host, gpu) for host in ("n1", "n2") for gpu in "0123"]
    assert len(re.findall(r"hpcgen on n[12]: rank \d of 8: GPU \d, cores [-,\d]+\n", done.log)) == 8
    assert done.status == 0


def test_intel_mpi_options_on_mpichs_hydra(lsf, mpi_hello):
    """Intel's launcher is a Hydra, and MPICH's takes the same options."""
    profile = write_profile(lsf.folder, "extends: lsf\nprograms: {intelmpi: mpiexec.mpich}")
    job = {
        "nodes": 2,
        "gpus_per_node": 2,
        "launcher": "intelmpi",
        "command": f"echo PIN $I_MPI_PIN; {mpi_hello('mpich')}",
    }
    done = lsf.run(render(job, profile))
    assert hellos(done.log) == [("n1", "3"), ("n1", "1"), ("n2", "2"), ("n2", "0")]
    assert printed(done.log, "PIN") == [["0"]] * 4


@pytest.mark.parametrize(
    ("keys", "lists"),
    [
        ({}, ["3", "1", "2", "0"]),
        ({"gpu": {"visible": "all"}}, ["3,1", "3,1", "2,0", "2,0"]),
        ({"tasks_per_node": 4}, ["3", "3", "1", "1", "2", "2", "0", "0"]),
    ],
)
def test_jsrun_from_a_launch_node(lsf, keys, lists):
    lsf.configure(csm=True)
    profile = write_profile(lsf.folder, "extends: lsf\nmpi: jsrun\nlsf: {allocation: nodes}")
    job = {"nodes": 2, "gpus_per_node": 2, "launcher": "mpi", "setup": "echo HOSTS $HPCGEN_HOSTS", "command": REPORT}
    done = lsf.run(render(job | keys, profile))
    assert [line[2] for line in printed(done.log, "RANK")] == lists
    assert printed(done.log, "HOSTS") == [["n1", "n2"]]


def test_legacy_lsf(lsf):
    lsf.configure(version="10.1.0.2", hosts={"n1": Host("GPU-aa,GPU-bb"), "n2": Host("MIG-GPU-cc/1/0,MIG-GPU-cc/2/0")})
    done = lsf.run(render({"nodes": 2, "gpus_per_node": 2, "launcher": "blaunch", "command": REPORT}, "lsf-legacy"))
    assert [line[2] for line in printed(done.log, "RANK")] == ["GPU-aa", "GPU-bb", "MIG-GPU-cc/1/0", "MIG-GPU-cc/2/0"]


@pytest.mark.parametrize("launcher", ["blaunch", "openmpi", "mpich"])
def test_if_blaunch_only_forwards_no_host_takes_the_firsts_list(lsf, launcher):
    lsf.configure(blaunch_env="forward")
    profile = write_profile(lsf.folder, f"extends: lsf\n{PROGRAMS}")
    done = lsf.run(render({"nodes": 2, "gpus_per_node": 2, "launcher": launcher, "command": REPORT}, profile))
    assert done.status != 0
    assert "hpcgen on n2: error: CUDA_VISIBLE_DEVICES is unset" in done.log
    assert not [line for line in printed(done.log, "RANK") if line[1] == "n2"]


def test_lsf_logs_what_it_was_asked_for(lsf):
    assert "LSB_EFFECTIVE_RSRCREQ=" in lsf.run(render({"command": "true"}, "lsf")).log


def test_a_script_launches_all_or_some_of_the_ranks(cluster):
    script = """
        report() {
            launch "${@:2}" -- bash -c 'echo $0 $HPCGEN_RANK $HPCGEN_SIZE $HOSTNAME $CUDA_VISIBLE_DEVICES' "$1"
        }
        printf 'a\\nb\\n' | while read -r line; do report "ALL$line"; done
        report ONE --tasks 1
        report NODE --nodes=1
        report EACH --nodes 2 --tasks 2
        launch --tasks 3 true || echo REFUSED 3
        launch --nodes 3 true || echo REFUSED nodes
    """
    done = cluster.run(render({"nodes": 2, "gpus_per_node": 2, "launcher": "mpi", "script": script}, cluster.profile))
    assert [len(printed(done.log, tag)) for tag in ("ALLa", "ALLb", "ONE", "NODE", "EACH")] == [4, 4, 1, 2, 2]
    assert [line[2] for line in printed(done.log, "NODE")] == ["n1", "n1"]
    assert [(line[1], line[2], line[3].count(",")) for line in printed(done.log, "EACH")] == [
        ("2", "n1", 1),
        ("2", "n2", 1),
    ]
    assert printed(done.log, "REFUSED") == [["3"], ["nodes"]]
    assert done.status == 0


@pytest.mark.parametrize("launcher", ["native", "openmpi", "mpich"])
def test_every_rank_gets_the_batch_shells_state(cluster, launcher):
    folder = cluster.folder / "a b"
    folder.mkdir()
    awkward = ["", "a  b", ":", "--am", "*", "$$", "${local_rank}", "é\n'\"", "\n#BSUB -x"]
    job = {
        "nodes": 2,
        "launcher": cluster.own_launcher if launcher == "native" else launcher,
        "workdir": "a b",
        "env": {"LINES_": "one\ntwo, three", "rank": "mine"},
        "setup": "ulimit -S -n 321; umask 027; FROM_SETUP=yes; greet() { echo hi; }; export HOSTNAME",
        "command": 'printf "%s|" "$PWD" "$LINES_" $rank $FROM_SETUP $(greet) $(ulimit -n) $(umask) "$@" >$HOSTNAME',
    }
    profile = write_profile(cluster.folder, f"extends: {cluster.profile}\n{PROGRAMS}")
    options = ["--export=PATH,OMPI_ALLOW_RUN_AS_ROOT,OMPI_ALLOW_RUN_AS_ROOT_CONFIRM"] * (cluster.profile == "slurm")
    done = cluster.run(render(job, profile, arguments=awkward), *options)
    expected = "|".join([str(folder), "one\ntwo, three", "mine", "yes", "hi", "321", "0027", *awkward, ""])
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"n1": expected, "n2": expected}, done.log


@pytest.mark.parametrize("outer", ["--gpus-per-node=1 --array=7", "--gpus-per-task=1 --ntasks=1"])
def test_a_job_that_was_submitted_from_another_obeys_its_own_header(slurm, outer):
    job = {"nodes": 2, "gpus_per_node": 2, "memory": "2GB", "launcher": "mpi", "command": f"{REPORT} $HPCGEN_JOB_ID"}
    (slurm.folder / "inner.sh").write_text(render(job))
    inner = slurm.run("#!/bin/sh\nsbatch --parsable inner.sh\n", *outer.split()).log.strip()
    lines = printed(slurm.wait(inner).log, "RANK")
    assert len({(host, gpu) for _, host, gpu, _ in lines}) == 4
    assert {line[3] for line in lines} == {inner}


def test_launches_can_run_at_the_same_time(cluster):
    script = """
        launch --tasks 1 bash -c 'touch serving; until [[ -e served ]]; do sleep 0.1; done' &
        until [[ -e serving ]]; do sleep 0.1; done
        launch --tasks 1 touch served
        wait $!
    """
    job = {"gpus": 2, "memory": "1GB", "launcher": "mpi", "script": script}
    assert cluster.run(render(job, cluster.profile), timeout=60).status == 0


def test_a_logins_timeout_and_the_jobs_own_hostname_do_no_harm(lsf):
    lsf.env["TMOUT"] = "1"
    job = {"nodes": 2, "gpus": 2, "launcher": "blaunch", "setup": "HOSTNAME=mine", "command": f"sleep 1.5; {REPORT}"}
    assert printed(lsf.run(render(job, "lsf")).log, "RANK") == [["0", "n1", "3"], ["1", "n2", "2"]]


def test_a_raw_array_has_its_index(cluster):
    raw = {"lsf": {"directives": ['-J "a[3]"']}, "slurm": {"directives": ["--array=3"]}}
    assert printed(cluster.run(render(raw | {"command": "echo I $HPCGEN_INDEX"}, cluster.profile)).log, "I") == [["3"]]


@pytest.mark.parametrize("launcher", ["mpi", "openmpi", "mpich", "torch"])
def test_launches_at_the_same_time_take_the_nodes_least_in_use(cluster, launcher):
    script = """
        meet() { echo "$1 $HOSTNAME"; touch "$1"; until [[ -e A && -e B ]]; do sleep 0.1; done; }
        export -f meet
        launch --nodes 1 bash -c 'meet A' &
        launch --nodes 1 bash -c 'meet B' &
        wait
        launch --nodes 1 bash -c 'echo LATER $HOSTNAME'
    """
    profile = write_profile(cluster.folder, f"extends: {cluster.profile}\n{PROGRAMS}")
    done = cluster.run(render({"nodes": 2, "gpus_per_node": 1, "launcher": launcher, "script": script}, profile))
    assert sorted(printed(done.log, "A") + printed(done.log, "B")) == [["n1"], ["n2"]], done.log
    assert (printed(done.log, "LATER"), "shares" in done.log, done.status) == ([["n1"]], False, 0)


def test_a_launch_that_must_share_says_so_and_one_elsewhere_meets_there(lsf):
    lsf.configure(hosts={name: Host("0") for name in ("n1", "n2", "n3")})
    script = """
        launch --nodes 1 bash -c 'touch up; until [[ -e over ]]; do sleep 0.1; done' &
        until [[ -e up ]]; do sleep 0.1; done
        launch --nodes 2 bash -c 'echo RANK $RANK $HOSTNAME $MASTER_ADDR'
        launch touch over
        wait
    """
    done = lsf.run(render({"nodes": 3, "gpus_per_node": 1, "launcher": "torch", "script": script}, "lsf"))
    assert printed(done.log, "RANK") == [["0", "n2", "n2"], ["1", "n3", "n2"]], done.log
    assert done.log.count("shares the GPUs and cores of n1") == 1
