"""`hpcgen run`: the job's status, its profile, and what is left when it ends."""

import os
import signal
import subprocess

import pytest

from tests.labs.clusters import wait_until
from tests.support import HPCGEN, cli, notes, printed, write_profile
from tests.terminal import Terminal
from tests.training.jobs import environment, need_launcher, run, save, started_in

# Each rank leaves a process that has no parent, no terminal and no process group in common with the job.
LINGERS = '(setsid sleep 600 &>/dev/null &); touch "up.$HPCGEN_RANK"; sleep 600'
JOB = {"launcher": "torch", "tasks": 2, "command": LINGERS, "cleanup": "sleep 0.3; touch cleaned"}


def ranks_are_up(folder, count=2):
    wait_until(lambda: len(list(folder.glob("up.*"))) == count, 60)


def start(folder, job, *before):
    words = [*before, *HPCGEN, "run", save(folder, job)]
    return subprocess.Popen(words, cwd=folder, env=os.environ | environment(folder), stderr=subprocess.DEVNULL)


def run_in_terminal(folder, job):
    return Terminal([*HPCGEN, "run", save(folder, job)], folder, os.environ | environment(folder))


@pytest.mark.parametrize(("command", "status"), [("true", 0), ("exit 7", 7), ("kill -KILL $$", 137), ("exit 99", 99)])
def test_the_status_is_the_jobs(tmp_path, command, status):
    assert run(tmp_path, {"command": command}).returncode == status


def test_the_job_has_the_callers_input_arguments_and_signals(tmp_path):
    job = {"command": 'read -r line; echo "$line $1"; grep -E "^Sig(Blk|Ign)" /proc/self/status'}
    done = cli("run", save(tmp_path, job), "--", "--two", input="one\n", cwd=tmp_path, env=environment(tmp_path))
    first, blocked, ignored = done.stdout.splitlines()
    assert first == "one --two"
    assert int(blocked.split()[1], 16) == 0
    assert not int(ignored.split()[1], 16) & (1 << signal.SIGPIPE - 1 | 1 << signal.SIGINT - 1)


@pytest.mark.parametrize("launcher", ["none", "torch", "torchrun"])
def test_ctrl_c_leaves_no_process_and_cleans_up(tmp_path, launcher):
    if launcher == "torchrun":
        need_launcher(launcher)
    ranks = 1 if launcher == "none" else 2
    command = f"trap 'touch interrupted.$HPCGEN_RANK; exit 1' INT; {LINGERS}"
    terminal = run_in_terminal(tmp_path, JOB | {"launcher": launcher, "tasks": ranks, "command": command})
    ranks_are_up(tmp_path, ranks)
    terminal.type("\x03")
    assert terminal.status() == 130
    assert started_in(tmp_path) == []
    assert (tmp_path / "cleaned").exists()
    assert len(list(tmp_path.glob("interrupted.*"))) == ranks, terminal.shown
    assert "KeyboardInterrupt" not in terminal.shown


def test_more_ctrl_c_ends_a_job_that_ignores_everything(tmp_path):
    terminal = run_in_terminal(tmp_path, JOB | {"setup": "trap '' INT TERM"})
    ranks_are_up(tmp_path)
    wait_until(lambda: terminal.ends_after("\x03"), 25)
    assert terminal.status() == 130
    assert started_in(tmp_path) == []


def test_a_single_process_can_read_from_the_terminal(tmp_path):
    terminal = run_in_terminal(tmp_path, {"command": 'read -r word; echo "heard $word"'})
    terminal.type("this\n")
    assert terminal.status() == 0
    assert "heard this" in terminal.shown


def test_closing_the_terminal_ends_the_job(tmp_path):
    terminal = run_in_terminal(tmp_path, JOB)
    ranks_are_up(tmp_path)
    os.close(terminal.keyboard)
    assert terminal.process.wait(60) == 129
    assert started_in(tmp_path) == []
    assert (tmp_path / "cleaned").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGQUIT])
def test_a_signal_to_hpcgen_alone_leaves_no_process_and_cleans_up(tmp_path, number):
    process = start(tmp_path, JOB)
    ranks_are_up(tmp_path)
    process.send_signal(number)
    assert process.wait(60) == 128 + number
    assert started_in(tmp_path) == []
    assert (tmp_path / "cleaned").exists()


def test_a_repeated_sigterm_does_not_cut_a_save_short(tmp_path):
    command = "trap 'touch saving; sleep 4; touch saved; exit' TERM; touch up.0; sleep 600 & wait"
    process = start(tmp_path, {"launcher": "torch", "command": command})
    ranks_are_up(tmp_path, 1)
    process.terminate()
    wait_until((tmp_path / "saving").exists)
    process.terminate()
    assert process.wait(60) == 143
    assert (tmp_path / "saved").exists()


def test_under_nohup_a_hangup_is_ignored(tmp_path):
    process = start(tmp_path, {"command": "touch up.0; until [[ -e go ]]; do sleep 0.05; done"}, "nohup")
    ranks_are_up(tmp_path, 1)
    process.send_signal(signal.SIGHUP)
    (tmp_path / "go").touch()
    assert process.wait(60) == 0


def test_the_walltime_ends_the_job(tmp_path):
    done = run(tmp_path, JOB | {"walltime": "2s"})
    assert done.returncode == 124
    assert "the walltime is over" in done.stderr
    assert started_in(tmp_path) == []
    assert (tmp_path / "cleaned").exists()


def test_what_outlives_a_finished_job_is_ended(tmp_path):
    done = run(tmp_path, {"command": "(trap '' TERM; setsid sleep 600 &>/dev/null &)"})
    assert done.returncode == 0
    assert started_in(tmp_path) == []


@pytest.mark.parametrize(
    ("profile", "note"),
    [
        ("slurm", "job.yaml:1: note: profile: `slurm` is for a cluster, so this runs with `local`"),
        ("only-on-the-cluster", "job.yaml:1: note: profile: this runs with `local` instead: "),
    ],
)
def test_a_job_that_names_a_cluster_runs_here(tmp_path, profile, note):
    job = {"profile": profile, "queue": "gpu", "nodes": 2, "tasks": 4, "launcher": "torch"}
    job |= {
        "command": 'echo "SEEN $RANK $WHERE"',
        "slurm": {"env": {"WHERE": "far"}},
        "local": {"env": {"WHERE": "here"}},
    }
    done = run(tmp_path, job)
    assert printed(done.stdout, "SEEN") == [["0", "here"], ["1", "here"]]
    assert note in done.stderr
    assert "ignored, since there is no scheduler: queue" in done.stderr
    assert "one node's share of the 2" in done.stderr


def test_a_workstations_own_profile_applies_however_it_is_named(tmp_path):
    path = str(write_profile(tmp_path, "extends: local\ndefaults: {env: {WHERE: desk}}\n"))
    job = {"command": 'echo "$WHERE"'}
    assert run(tmp_path, job | {"profile": path}).stdout == "desk\n"
    assert run(tmp_path, job, HPCGEN_PROFILE=path).stdout == "desk\n"
    assert run(tmp_path, job | {"profile": "lsf"}, "--profile", path).stdout == "desk\n"
    assert run(tmp_path, job, HPCGEN_PROFILE="lsf").stdout == "\n"


@pytest.mark.parametrize("profile", ["slurm", "lsf", "pbs", "frontier"])
def test_a_cluster_named_on_the_command_line_is_refused_ahead_of_its_rules(tmp_path, profile):
    done = run(tmp_path, {"command": "echo ran", "walltime": "90h"}, "--profile", profile)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Use `hpcgen submit`" in done.stderr


def test_more_cpus_than_the_machine_has_earn_a_note():
    job = {"command": "true", "gpus": 0}
    assert "this machine has only" in notes(job | {"cpus_per_node": os.cpu_count() + 1}, "local")
    assert notes(job | {"cpus_per_node": os.cpu_count()}, "local") == ""


@pytest.mark.parametrize("launcher", ["torch", "torchrun"])
def test_a_derived_number_of_workers_stays_within_the_cpus(tmp_path, launcher):
    if launcher == "torchrun":
        need_launcher(launcher)
    done = run(tmp_path, {"launcher": launcher, "cpus_per_node": os.cpu_count() + 30, "command": "echo WORKER up"})
    assert 1 <= len(printed(done.stdout, "WORKER")) <= len(os.sched_getaffinity(0)), done.stderr
