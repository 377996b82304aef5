"""MPS where the script starts it: on this machine and on Slurm."""

import os
import shutil
import signal
import sys
from pathlib import Path

import pytest

from tests.labs.clusters import need, wait_until
from tests.support import printed

HOLD = 'cuda-client; touch "up.$HPCGEN_RANK"; while [[ -e $MPS_EVENTS ]]; do sleep 0.2; done'


def gpus_of_clients(log):
    return [words[-1] for words in printed(log, "client")]


@pytest.mark.parametrize(
    ("keys", "daemons", "clients"),
    [
        ({"gpu": {"mps": True, "visible": "own"}, "tasks_per_node": 4}, ["3,1"], ["3", "3", "1", "1"]),
        ({"gpu": {"mps": "per_gpu", "visible": "own"}, "tasks_per_node": 4}, ["1", "3"], ["3", "3", "1", "1"]),
        ({"gpu": {"mps": True}}, ["3,1"], ["3,1", "3,1"]),
        ({"gpu": {"mps": True}, "launcher": "none", "gpus_per_node": 1}, ["3"], ["3"]),
    ],
)
def test_every_rank_reaches_its_own_gpu_through_a_daemon(here, keys, daemons, clients):
    job = here.run(**keys)
    assert (job.status, gpus_of_clients(job.log)) == (0, clients), job.log
    assert [(gpus, mode) for _, gpus, mode, _ in here.logged("start")] == [(gpus, "700") for gpus in daemons]
    assert len(here.logged("quit")) == len(daemons)
    assert here.is_gone()


@pytest.mark.parametrize("mps", [True, "per_gpu"])
@pytest.mark.parametrize(
    "keys",
    [
        {"array": "0-1", "farm": True, "command": "cuda-client >>clients; sleep 1"},
        {"script": "for n in 1 2; do launch --gpus 1 bash -c 'cuda-client >>clients; sleep 1' & done; wait"},
    ],
    ids=["farm", "launches"],
)
def test_shares_reach_their_own_gpus_through_daemons_that_start_once(here, mps, keys):
    job = here.run(gpu={"mps": mps, "visible": "own"}, **keys)
    assert (job.status, gpus_of_clients((here.folder / "clients").read_text())) == (0, ["1", "3"]), job.log
    assert (len(here.logged("start")), here.is_gone()) == (1 if mps is True else 2, True)


def test_uuids(here):
    here.env["CUDA_VISIBLE_DEVICES"] = "GPU-bb,GPU-aa"
    assert gpus_of_clients(here.run(gpu={"mps": True, "visible": "own"}).log) == ["GPU-bb", "GPU-aa"]


def test_a_failed_job_keeps_its_status_and_its_cleanup_runs_before_the_daemon_stops(here):
    job = here.run(command="exit 7", cleanup='echo cleanup >>"$MPS_EVENTS"')
    assert job.status == 7
    assert [line.split()[0] for line in here.events.read_text().splitlines()] == ["start", "cleanup", "quit"]
    assert here.is_gone()


def test_one_daemon_serves_every_launch_of_a_script_that_waits_and_sets_its_own_trap(here):
    job = here.run(script="set -u\ntrap 'echo bye' EXIT\nlaunch cuda-client &\nwait\nlaunch --tasks 1 cuda-client")
    assert (job.status, gpus_of_clients(job.log), len(here.logged("start"))) == (0, ["3,1"] * 3, 1), job.log
    wait_until(here.is_gone)


@pytest.mark.parametrize(
    ("kill", "number"), [(os.killpg, signal.SIGTERM), (os.killpg, signal.SIGINT), (os.kill, signal.SIGKILL)]
)
def test_the_daemon_stops_when_a_signal_ends_the_batch_shell(here, kill, number):
    shell = here.start(command=HOLD)
    here.wait_for_ranks(2)
    assert not here.is_gone()
    kill(shell.pid, number)
    assert shell.wait(60) != 0
    wait_until(here.is_gone)
    assert len(here.logged("quit")) == 1


def test_a_daemon_that_does_not_take_quit_is_killed(here):
    here.env["MPS_IGNORES_QUIT"] = "1"
    assert here.run().status == 0
    wait_until(here.is_gone)


def test_each_combination_of_a_pack_has_its_daemon(here):
    here.env["hpcgen_index"] = "0"
    job = here.run(launcher="none", sweep={"X": ["a", "b"]}, pack=2)
    assert (job.status, gpus_of_clients(job.log), len(here.logged("quit"))) == (0, ["3,1"] * 2, 2), job.log


def test_the_daemon_outlives_a_checkpoint_warning_until_the_ranks_have_saved(here):
    shell = here.start(command=f"trap 'cuda-client; exit' USR1; {HOLD}", checkpoint={"before": "1m"})
    here.wait_for_ranks(2)
    shell.send_signal(signal.SIGURG)
    assert shell.wait(60) == 75
    assert gpus_of_clients((here.folder / "log").read_text()) == ["3,1"] * 4
    assert here.is_gone()


def test_no_rank_starts_without_the_control_program(here):
    need(not shutil.which("nvidia-cuda-mps-control"), "this machine has the real nvidia-cuda-mps-control")
    (here.bin / "nvidia-cuda-mps-control").unlink()
    job = here.run()
    assert (job.status, gpus_of_clients(job.log)) == (1, [])
    assert "gpu.mps needs nvidia-cuda-mps-control, which is missing" in job.log


def test_no_rank_starts_once_the_daemon_has_crashed(here):
    # The file gets the id of a process that is surely reaped, which an orphan in a container need not be.
    crash = 'file=$(ls "$hpcgen_mps_folder"/*/*.pid); kill -9 $(<$file); echo $(sh -c "echo \\$\\$") >$file'
    job = here.run(script=f"{crash}\nlaunch cuda-client")
    assert (job.status, gpus_of_clients(job.log)) == (1, [])
    assert "the MPS daemon is gone" in job.log


def test_a_rank_whose_gpus_span_daemons_is_stopped(here):
    job = here.run(gpu={"mps": "per_gpu", "visible": "own"}, script="launch --tasks 1 cuda-client")
    assert (job.status, gpus_of_clients(job.log)) == (1, [])
    assert "do not belong to one of the 2 MPS daemons" in job.log


@pytest.mark.parametrize("launcher", ["srun", "openmpi", "torchrun"])
def test_on_two_slurm_nodes_each_host_has_a_daemon_for_its_own_gpus(lab, launcher):
    need(launcher != "torchrun" or Path(sys.executable).with_name("torchrun").exists(), "torchrun is missing")
    job = lab.run(launcher=launcher, tasks_per_node=4, gpu={"mps": True, "visible": "own"})
    assert job.status == 0, job.log
    daemons = {host: gpus.split(",") for host, gpus, *_ in lab.logged("start")}
    expected = sorted([host, gpu] for host in ("n1", "n2") for gpu in daemons[host] * 2)
    assert sorted(words[1:] for words in printed(job.log, "client")) == expected
    assert lab.logged("quit") == [["n1"], ["n2"]]
    assert lab.is_gone()


def test_slurm_hosts_whose_gpus_do_not_start_at_zero(lab):
    lab.cluster.hold_gpus("n2", 2)
    job = lab.run(gpu={"mps": "per_gpu"})
    clients = sorted(words[1:] for words in printed(job.log, "client"))
    assert clients == [["n1", "0"], ["n1", "1"], ["n2", "2"], ["n2", "3"]], job.log


def test_a_failed_slurm_job_stops_its_daemons(lab):
    job = lab.run(gpus_per_node=1, command="cuda-client; exit 7")
    assert (job.state, lab.logged("quit")) == ("FAILED", [["n1"], ["n2"]]), job.log
    assert lab.is_gone()


@pytest.mark.parametrize("nodes", [1, 2])
@pytest.mark.parametrize("ending", ["cancel", "kill"])
def test_a_slurm_job_that_is_ended_from_outside_stops_its_daemons(lab, nodes, ending):
    script = f"launch bash -c '{HOLD}' &\nuntil [[ -e kill ]]; do sleep 0.2; done\nkill -9 $$"
    job = lab.start(nodes=nodes, gpus_per_node=1, script=script)
    lab.wait_for_ranks(nodes)
    assert not lab.is_gone()
    if ending == "cancel":
        lab.cluster.cancel(job)
    else:
        (lab.folder / "kill").touch()
    assert lab.cluster.wait(job).state == {"cancel": "CANCELLED", "kill": "FAILED"}[ending]
    wait_until(lab.is_gone)


def test_if_one_host_has_no_daemon_no_rank_starts_on_any(lab):
    lab.env["MPS_FAILS_ON"] = "n2"
    job = lab.run(gpus_per_node=1)
    assert (job.status, gpus_of_clients(job.log)) == (1, [])
    assert "n2: error: the MPS daemon did not start: no CUDA-capable device is detected" in job.log
    assert lab.logged("quit") == [["n1"], ["n2"]]
    assert lab.is_gone()
