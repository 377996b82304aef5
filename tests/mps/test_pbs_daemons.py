"""MPS on PBS, which passes neither input nor signals to the keeper on another host."""

import shutil

import pytest

from tests.labs.clusters import wait_until
from tests.mps.conftest import STAND_INS
from tests.support import printed, render

JOB = {"nodes": 2, "gpus_per_node": 2, "launcher": "torch", "gpu": {"mps": True, "visible": "own"}}


@pytest.fixture
def events(pbs):
    shutil.copytree(STAND_INS, pbs.bin, dirs_exist_ok=True)
    (path := pbs.folder / "events").touch()
    pbs.export(MPS_EVENTS=str(path))
    yield lambda event: printed(path.read_text(), event)
    path.unlink()


@pytest.mark.parametrize("launcher", ["torch", "mpi"])
def test_each_host_has_a_daemon_for_as_long_as_the_job(pbs, events, launcher):
    done = pbs.run(render(JOB | {"launcher": launcher, "command": "cuda-client"}, "pbs"))
    gpus = [gpu for host in pbs.hosts for gpu in pbs.gpus(host)[:2]]
    assert (done.status, [words[-1] for words in printed(done.log, "client")]) == (0, gpus), done.log
    assert events("quit") == [["n1"], ["n2"]]


def test_no_rank_starts_if_one_daemon_does_not(pbs, events):
    pbs.export(MPS_FAILS_ON="n2")
    done = pbs.run(render(JOB | {"command": "cuda-client"}, "pbs"))
    assert (done.status, printed(done.log, "client"), "no CUDA-capable" in done.log) == (1, [], True), done.log


def test_a_cancelled_job_leaves_no_daemon(pbs, events):
    job = pbs.submit(render(JOB | {"command": "touch up.$HPCGEN_RANK; sleep 100"}, "pbs"))
    wait_until(lambda: len(list(pbs.folder.glob("up.*"))) == 4, 90)
    pbs.cancel(job)
    pbs.wait(job)
    assert wait_until(lambda: not pbs.processes(f"{pbs.bin}/nvidia-cuda-mps-control"), 10)
