"""MPS where LSF starts it. The stand-in LSF sets the variables, with no daemon behind them."""

import pytest

from tests.support import printed, render

COMMAND = 'echo "rank $HPCGEN_RANK $CUDA_VISIBLE_DEVICES ${CUDA_MPS_PIPE_DIRECTORY#/tmp/.lsf_mps.*.*.}"'


def run(lsf, mps=True, profile="lsf", **keys):
    job = {"nodes": 2, "gpus_per_node": 2, "launcher": "blaunch", "bind": "none", "command": COMMAND} | keys
    job = lsf.run(render(job | {"gpu": {"mps": mps, **job.get("gpu", {})}}, profile))
    assert job.status == 0, job.log
    return [" ".join(words[1:]) for words in printed(job.log, "rank")], job.log


@pytest.mark.parametrize("launcher", ["blaunch", "openmpi"])
def test_ranks_count_among_their_own_hosts_daemons_gpus(lsf, launcher):
    ranks, log = run(lsf, launcher=launcher, tasks_per_node=4)
    assert ranks == [f"{gpu} {host}" for host in ("n1", "n2") for gpu in "0011"]
    assert "warning" not in log


@pytest.mark.parametrize("keeps_list", [False, True])
def test_with_a_daemon_for_each_gpu_every_rank_has_device_zero_of_its_own(lsf, keeps_list):
    lsf.configure(mps_keeps_gpu_variable=keeps_list)
    assert run(lsf, "per_gpu")[0] == ["0 n1.1", "0 n1.2", "0 n2.1", "0 n2.2"]


def test_a_daemon_for_each_socket(lsf):
    ranks, _ = run(lsf, "per_socket", nodes=1, gpus_per_node=4, gpu={"per_socket": "even"})
    assert ranks == ["0 n1.1", "1 n1.1", "0 n1.2", "1 n1.2"]


@pytest.mark.parametrize(("profile", "version"), [("lsf", "10.1.0.14"), ("lsf-legacy", "10.1.0.2")])
def test_the_submitters_own_gpu_list_is_not_taken_for_the_jobs(lsf, profile, version):
    lsf.configure(version=version)
    lsf.env["CUDA_VISIBLE_DEVICES"] = "7,6"
    assert run(lsf, profile=profile, nodes=1)[0] == ["0 n1", "1 n1"]


def test_a_host_where_lsf_names_no_daemon_says_so(lsf):
    ranks, log = run(
        lsf,
        nodes=1,
        launcher="torch",
        gpu={"visible": "own"},
        setup="unset CUDA_MPS_PIPE_DIRECTORY\nCUDA_VISIBLE_DEVICES=$(echo 3,1)",
    )
    assert ranks == ["3", "1"]
    assert log.count("LSF names no MPS daemon here") == 1


def test_several_slots_name_each_daemon(lsf):
    keys = {"nodes": 1, "gpus_per_node": 4, "cpus_per_task": 2, "gpu": {"per_socket": "even"}}
    assert run(lsf, "per_socket", **keys)[0] == ["0 n1.1", "1 n1.1", "0 n1.2", "1 n1.2"]
    assert run(lsf, "per_gpu", nodes=1, tasks_per_node=4)[0] == ["0 n1.1", "0 n1.1", "0 n1.2", "0 n1.2"]
