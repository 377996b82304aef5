"""The suite's own short cuts change no result, and a lab that cannot serve it says why."""

import os
import subprocess
import sys
import tempfile

import pytest

from tests.labs import clusters
from tests.support import HPCGEN, cli
from tests.training.jobs import started_in

REPORTS = 'command: echo "$PWD $WHO $(umask)"; ls /proc/self/fd; exit 3'


@pytest.mark.parametrize(
    ("words", "job", "status"),
    [(["run", "-"], REPORTS, 3), (["render", "-", "-p", "lsf"], "command: é", 0), (["render", "--nonsense"], "", 2)],
    ids=["run", "render", "usage"],
)
def test_a_fork_answers_as_a_new_process_does(tmp_path, words, job, status):
    forked = cli(*words, input=job, cwd=tmp_path, env={"WHO": "me"})
    env = os.environ | {"WHO": "me"}
    new = subprocess.run([*HPCGEN, *words], input=job, cwd=tmp_path, env=env, capture_output=True, encoding="utf-8")
    assert (forked.returncode, forked.stdout, forked.stderr) == (status, new.stdout, new.stderr)


def test_a_fork_that_hangs_is_killed_and_spoils_no_later_call(tmp_path):
    os.mkfifo(tmp_path / "job.yaml")
    with pytest.raises(subprocess.TimeoutExpired):
        cli("render", "job.yaml", "-p", "lsf", cwd=tmp_path, timeout=0.5)
    clusters.wait_until(lambda: not started_in(tmp_path))
    assert cli("--version").returncode == 0


@pytest.mark.parametrize(("required", "outcome"), [("", pytest.skip.Exception), ("1", pytest.fail.Exception)])
def test_a_slurm_lab_that_cannot_see_the_tests_python_is_named(slurm, monkeypatch, required, outcome):
    monkeypatch.setenv("HPCGEN_TEST_REQUIRE_LABS", required)
    monkeypatch.setattr(clusters, "slurm_problem", clusters.slurm_problem.__wrapped__)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        assert slurm.run(f"#!/bin/sh\ntest -e {folder}").status == 1
        monkeypatch.setattr(sys, "prefix", folder)
        with pytest.raises((pytest.skip.Exception, pytest.fail.Exception), match=f"cannot see {folder}:") as raised:
            clusters.SlurmCluster()
    assert raised.type is outcome
