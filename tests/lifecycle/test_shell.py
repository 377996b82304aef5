"""`hpcgen shell`, under a pseudo-terminal."""

import os
import re

import pytest

from tests.labs.clusters import wait_until
from tests.support import HPCGEN
from tests.terminal import Terminal

JOB = {"nodes": 2, "gpus_per_node": 2, "launcher": "mpi", "walltime": "10m", "env": {"A": "env"}}
JOB |= {"setup": "B=setup; greet() { echo hello $1; }", "command": "touch ran", "cleanup": "touch cleaned"}


def open_shell(user, *words, **keys):
    terminal = Terminal([*HPCGEN, "shell", user.job(**keys), *words], user.folder, user.cluster.env)
    terminal.expect("[job ")
    return terminal


def answer(terminal, line):
    """What the line prints."""
    terminal.shown = ""
    terminal.type(f"{line}; echo status $? e''nd\n")
    terminal.expect(" end\r")
    return terminal.shown


def live_jobs(user):
    return [each for each in user.status() if each["name"] == "job" and each["state"] == "running"]


def test_launch_works_in_it_and_leaving_frees_the_allocation(slurm_user):
    slurm_user.cluster.alone()
    terminal = open_shell(slurm_user, **JOB)
    assert len(live_jobs(slurm_user)) == 1
    assert "hello env-setup" in answer(terminal, "greet $A-$B")
    show = "bash -c 'echo at $(uname -n) $CUDA_VISIBLE_DEVICES $B'"
    ranks = re.findall(r"at (n\d) (\d) setup", answer(terminal, f"launch {show}"))
    assert sorted(ranks) == [("n1", "0"), ("n1", "1"), ("n2", "0"), ("n2", "1")]
    assert "status 3 end" in answer(terminal, "launch --gpus 1 bash -c 'exit 3'")

    terminal.type("launch bash -c 'touch up; sleep 100'\n")
    wait_until((slurm_user.folder / "up").exists)
    terminal.shown = ""
    terminal.type("\x03")
    terminal.expect("[job ")
    assert "status 0 end" in answer(terminal, "launch true")

    terminal.type("launch sleep 100 &\nexit 0\n")
    assert terminal.status() == 0
    assert wait_until(lambda: not live_jobs(slurm_user))
    assert [(slurm_user.folder / name).exists() for name in ("ran", "cleaned")] == [False, True]


def test_so_does_closing_the_terminal(slurm_user):
    slurm_user.cluster.alone()
    terminal = open_shell(slurm_user, command="true")
    os.close(terminal.keyboard)
    assert wait_until(lambda: not live_jobs(slurm_user))
    terminal.process.wait(60)


@pytest.mark.parametrize("line", ["touch up", "launch bash -c 'touch up; sleep 100'"], ids=["idle", "busy"])
def test_it_closes_when_the_job_is_ended(slurm_user, line):
    slurm_user.cluster.alone()
    terminal = open_shell(slurm_user, **JOB)
    terminal.type(f"{line}\n")
    wait_until((slurm_user.folder / "up").exists)
    [job] = live_jobs(slurm_user)
    slurm_user.hpcgen("cancel", job["id"])
    terminal.status(25)
    assert "still running" not in terminal.shown
    assert wait_until(lambda: not live_jobs(slurm_user), 25)
    assert (slurm_user.folder / "cleaned").exists()


def test_a_sweep_gives_it_its_first_values_also_on_this_machine(lsf_user):
    terminal = open_shell(lsf_user, "-p", "local", sweep={"lr": ["$x", 2]}, command="echo $lr")
    assert "is $x 0" in answer(terminal, "launch echo is $lr $HPCGEN_INDEX")
    terminal.type("exit 4\n")
    assert terminal.status() == 4


@pytest.mark.parametrize(
    ("scheduler", "command", "expected"),
    [
        ("lsf", "bsub", ["-Is", "-J", "job", "-W", "0:10", "-n", "1"]),
        ("pbs", "qsub", ["-I", "-N", "job", "-l", "walltime=00:10:00", "-l"]),
    ],
)
def test_the_other_schedulers_get_the_header_as_options(user_of, scheduler, command, expected):
    user = user_of(scheduler)
    user.cluster.program(command, '#!/bin/bash\nprintf "%s\\n" "$@" >words; eval "${@: -1}"')
    terminal = open_shell(user, walltime="10m", command="true")
    terminal.type("exit\n")
    terminal.status()
    words = (user.folder / "words").read_text().splitlines()
    assert (words[: len(expected)], "-o" in words) == (expected, False)


def test_it_needs_a_terminal(lsf_user):
    done = lsf_user.hpcgen("shell", lsf_user.job(command="true"))
    assert (done.returncode, "needs a terminal" in done.stderr) == (1, True)
