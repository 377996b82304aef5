"""A failed job's log ends with its cause, and nothing that the job has started outlives it."""

import gzip
import os
import re
import subprocess
from pathlib import Path

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed, render, run_script, write_profile
from tests.training.jobs import PER_NODE, need_launcher, started_in

PROGRAMS = "programs: {openmpi: mpirun.openmpi, mpich: mpiexec.mpich}"
ONE_FAILS = (
    "touch up.$HPCGEN_RANK; ((HPCGEN_RANK == 1)) || exec sleep 100; until [[ -e up.0 ]]; do sleep 0.1; done; exit 7"
)


def cause(log):
    return log.splitlines()[-1].partition("first failure: ")[2]


@pytest.mark.parametrize(
    ("scheduler", "launcher"),
    [
        *(("slurm", name) for name in ("srun", "openmpi", "mpich", "torch", "torchrun")),
        *(("lsf", name) for name in ("blaunch", "openmpi", "mpich", "jsrun", "torch", "deepspeed", "accelerate")),
    ],
)
def test_the_rank_its_host_and_its_status(request, scheduler, launcher):
    if launcher in PER_NODE:
        need_launcher(launcher)
    cluster = request.getfixturevalue(scheduler)
    job = {"nodes": 2, "tasks_per_node": 1, "launcher": launcher, "command": ONE_FAILS}
    done = cluster.run(render(job, write_profile(cluster.folder, f"extends: {scheduler}\n{PROGRAMS}")), timeout=200)
    # Nothing tells when the tasks of a blaunch that was killed have ended, so their last words may come later.
    kills_blaunch = scheduler == "lsf" and launcher not in ("openmpi", "mpich", "jsrun")
    log = re.sub(r"(?s)(first failure: [^\n]*).*", r"\1", done.log) if kills_blaunch else done.log
    assert (cause(log), done.status) == ("rank 1 on n2, status 7", 7), done.log
    assert not list(cluster.folder.glob(".hpcgen*"))


@pytest.mark.parametrize("more", [{}, {"cleanup": "echo tidy >&2"}, {"init": "trap 'echo bye >&2' EXIT"}], ids=str)
@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"command": "exit 7"}, "rank 0 on HOST, status 7"),
        ({"command": "(exit 7)", "strict": False}, "rank 0 on HOST, status 7"),
        ({"setup": "(exit 2)", "command": "true"}, "setup on HOST, status 2"),
        ({"script": "launch sh -c 'exit 7' | cat"}, "rank 0 on HOST, status 7"),
        ({"script": "launch sh -c 'exit 7' || true; (exit 2)"}, "the script on HOST, status 2"),
        ({"setup": "while echo tick >&2; do sleep 0.01; done &", "command": "exit 7"}, "rank 0 on HOST, status 7"),
    ],
)
def test_the_cause_comes_after_all_else(tmp_path, job, more, expected):
    result = run_script(render(job | more, "local"), tmp_path)
    assert cause(result.stderr.decode()) == expected.replace("HOST", os.uname().nodename)


def test_a_job_that_succeeds_names_no_failure(tmp_path):
    result = run_script(render({"script": "launch false || true"}, "local"), tmp_path)
    assert (result.returncode, b"first failure" in result.stderr) == (0, False)


@pytest.mark.parametrize("more", [{}, {"cleanup": "true"}], ids=["plain", "supervised"])
@pytest.mark.parametrize(
    "script",
    [
        "sleep 600 &",
        "while :; do sleep 600; done & exit 3",
        "(setsid nohup sleep 600 &>/dev/null &); false",
        "sleep 600 | cat &",
        "trap 'echo bye' EXIT; sleep 600 &",
        "trap 'echo bye' EXIT; sleep 600 & exit 3",
        "sleep 600 & exec true",
        "launch sleep 600 & sleep 0.2",
    ],
)
def test_what_the_script_has_started_ends_with_it(tmp_path, script, more):
    assert b"left running" in run_script(render({"script": script} | more, "local"), tmp_path).stderr
    wait_until(lambda: not started_in(tmp_path), 5)


def test_what_ignores_the_signal_is_killed_and_what_is_not_the_jobs_is_spared(tmp_path):
    with subprocess.Popen(["sleep", "60"]) as neighbour:
        run_script(render({"script": "(trap '' TERM; exec sleep 600) & sleep 0.1"}, "local"), tmp_path)
        assert (started_in(tmp_path), neighbour.poll()) == ([], None)
        neighbour.kill()


@pytest.mark.parametrize("more", [{}, {"cleanup": "true"}], ids=["plain", "supervised"])
def test_a_filter_may_finish_writing(tmp_path, more):
    run_script(render({"setup": "exec > >(sleep 0.5; gzip >log.gz)", "command": "echo all"} | more, "local"), tmp_path)
    wait_until(lambda: not started_in(tmp_path), 10)
    assert gzip.decompress((tmp_path / "log.gz").read_bytes()) == b"all\n"


def test_a_program_that_the_script_has_become_is_no_leftover(tmp_path):
    result = run_script(render({"script": "exec sh -c 'sleep 1; echo finished'"}, "local"), tmp_path)
    assert (result.returncode, result.stdout) == (0, b"finished\n")


@pytest.mark.parametrize("launcher", PER_NODE)
def test_a_launcher_that_is_killed_fails_the_job_and_takes_its_workers(lsf, launcher):
    need_launcher(launcher)
    kill_it = """
        until [[ -e up.0 ]]; do sleep 0.1; done
        read -r _ _ _ launcher _ </proc/$PPID/stat
        kill -KILL "$launcher"
    """
    command = f"touch up.$RANK\nif ((RANK)); then {kill_it} fi\nsleep 100\necho FINISHED $RANK"
    done = lsf.run(render({"tasks": 2, "launcher": launcher, "command": command}, "lsf"), timeout=90)
    assert re.fullmatch(rf"{launcher} on n1, status (1|137)", cause(done.log)), done.log
    assert (bool(done.status), printed(done.log, "FINISHED")) == (True, [])
    assert not [line for line in started_in(Path(lsf.folder)) if "sleep" in line]


@pytest.mark.parametrize("launcher", ["blaunch", "openmpi", "mpich"])
def test_what_a_command_has_started_on_another_host_does_not_hold_the_job(lsf, launcher):
    profile = write_profile(lsf.folder, f"extends: lsf\n{PROGRAMS}")
    job = {"nodes": 2, "launcher": launcher, "command": "sleep 600 & sleep 0.2"}
    done = lsf.run(render(job, profile), timeout=20)
    assert (done.status, "n2: stopping what the job has left running: sleep" in done.log) == (0, True), done.log
