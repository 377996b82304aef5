"""The warning reaches every rank, the job is requeued and resumes; and nothing else is requeued."""

import dataclasses
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.labs.clusters import need, wait_until
from tests.support import EXAMPLES, HPCGEN, cli, printed, render, run_script, write_profile, write_program

HERE = Path(__file__).parent
SAVER = f"{sys.executable} -IS saver.py"
ONCE = {"requeue": 1}
HURRIED = set()


def start(user, profile=None, **keys):
    shutil.copy(HERE / "saver.py", user.folder)
    job = {"name": "job", "walltime": "1h", "bind": "none", "checkpoint": ONCE, "command": SAVER} | keys
    if "script" in job:
        del job["command"]
    return user.cluster.submit(render(job, profile or user.cluster.profile))


def warn(user, job, index=None):
    """Give the scheduler's warning now. On Slurm it reaches the batch shell alone, on LSF every process."""
    if user.cluster.profile == "slurm":
        user.cluster.command("scancel", "--batch", "--signal=USR1", job if index is None else f"{job}_{index}")
    elif user.cluster.profile == "pbs":  # in place of the script's own timer
        user.cluster.command("qsig", "-s", "URG", job.replace("[]", f"[{index}]"))
    else:
        user.cluster.command("bkill", "-s", "URG", job if index is None else f"{job}[{index}]")


def hurry(user, job):
    """Spares a requeued job the two minutes for which Slurm holds it. Returns whether the job still lives."""
    if user.cluster.profile != "slurm":
        return True
    rows = user.cluster.command("squeue", "-h", "-r", "-j", job, "-o", "%i %V %r").stdout.splitlines()
    for held in {row for row in rows if row.endswith("BeginTime")} - HURRIED:
        # A node refuses a run that starts in the second in which the last one ended.
        user.cluster.command("scontrol", "update", "job", held.split()[0], "StartTime=now+2")
        HURRIED.add(held)
    return bool(rows)


def finish(user, job):
    if user.cluster.profile == "slurm":
        wait_until(lambda: not hurry(user, job), 120)
    if user.cluster.profile == "pbs":  # where it goes on as another job, with the same log
        wait_until(lambda: all(record["status"] is not None for record in user.status(job)), 120)
        return dataclasses.replace(user.cluster.wait(job), status=max(record["status"] for record in user.status(job)))
    return user.cluster.wait(job)


def assert_resumed(user, job, ranks, signal="USR1"):
    done = finish(user, job)
    assert done.status == 0, done.log
    # Both runs are in the one log.
    assert printed(done.log, "saved") == [["0", str(rank), signal] for rank in range(ranks)], done.log
    assert printed(done.log, "resumed") == [["1", str(rank), "from-0"] for rank in range(ranks)], done.log
    assert not list(user.folder.glob(".hpcgen*"))
    return done


@pytest.mark.parametrize(
    ("scheduler", "launcher"), [("slurm", "srun"), ("lsf", "blaunch"), ("lsf", "jsrun"), ("pbs", "torch")]
)
def test_two_nodes_save_and_resume_behind_a_compound_command(user_of, scheduler, launcher):
    user = user_of(scheduler)
    command = f'cd . && {SAVER} | cat; echo "shell $HPCGEN_RESTART $HPCGEN_RANK"'
    # A job may empty its TMPDIR, and `wait` for its own children.
    keys = {
        "setup": "true & wait",
        "cleanup": 'echo "cleanup $HPCGEN_RESTART $? $HPCGEN_ENDING"; rm -rf "${TMPDIR:?}"/*',
    }
    (user.folder / "tmp").mkdir()
    user.cluster.env["TMPDIR"] = str(user.folder / "tmp")
    job = start(user, nodes=2, gpus_per_node=2, launcher=launcher, command=command, bind="gpu", **keys)
    user.await_events("ready", 4)
    warn(user, job)
    done = assert_resumed(user, job, 4)
    assert printed(done.log, "shell") == [["1", str(rank)] for rank in range(4)]
    assert printed(done.log, "cleanup") == [["0", "75", "requeued"], ["1", "0", "done"]]


@pytest.mark.parametrize("mpi", ["openmpi", "mpich"])
def test_an_mpi_program_saves_and_resumes(user, mpi):
    need(shutil.which(f"mpicc.{mpi}"), f"mpicc.{mpi} is missing: install lib{mpi}-dev")
    subprocess.run([f"mpicc.{mpi}", "-o", user.folder / "saver", HERE / "saver.c"], check=True)
    profile = write_profile(user.folder, f"extends: {user.cluster.profile}\nprograms: {{mpich: mpiexec.mpich}}")
    job = start(user, profile, nodes=2, tasks_per_node=1, launcher=mpi, command="./saver")
    user.await_events("ready", 2)
    warn(user, job)
    assert_resumed(user, job, 2)


def test_torchrun_outlives_the_warning(user):
    need(shutil.which("torchrun", path=user.cluster.env["PATH"]), "torchrun is missing: install hpcgen[torch]")
    job = start(user, nodes=2, tasks_per_node=2, launcher="torchrun", checkpoint={}, env={"STATUS_AFTER_SAVING": 3})
    user.await_events("ready", 4)
    warn(user, job)
    done = finish(user, job)
    assert user.events("saved") == [["0", str(rank), "USR1"] for rank in range(4)], done.log
    assert done.status == 75
    assert "SignalException" not in done.log
    assert "ChildFailedError" not in done.log


def test_one_element_is_requeued_and_its_neighbour_is_left_alone(user):
    job = start(user, array="1-2", command=f"{SAVER} USR1 1")
    user.await_events("ready", 2)
    warn(user, job, 2)  # on Slurm, the last element has the id of the whole array
    user.await_events("saved", 1)
    wait_until(lambda: "requeue 1 of 1" in (user.folder / f"job-{user.cluster.number(job)}_2.out").read_text())
    assert not (user.folder / "state-1-0").exists()
    warn(user, job, 1)
    done = finish(user, job)
    assert (done.status, user.events("resumed")) == (0, [["1", "0", "from-0"]] * 2), done.log


def test_a_script_stops_at_the_launch_that_was_warned(lsf_user):
    script = f"""
        launch bash -c 'echo "first $HPCGEN_RESTART"'
        launch {SAVER} | cat
        launch bash -c 'echo "last $HPCGEN_RESTART"'
    """
    job = start(lsf_user, nodes=2, launcher="blaunch", script=script, init="echo $$ > pid")
    lsf_user.await_events("ready", 2)
    # Here the batch shell alone is warned, and must have LSF tell the other host.
    os.kill(int((lsf_user.folder / "pid").read_text()), signal.SIGURG)
    done = assert_resumed(lsf_user, job, 2)
    assert printed(done.log, "first") == [["0"], ["0"], ["1"], ["1"]]
    assert printed(done.log, "last") == [["1"], ["1"]]


def test_lsf_warns_by_itself_until_no_requeue_is_left(lsf_user):
    lsf_user.cluster.configure(minute=2)
    job = lsf_user.job(walltime="30m", checkpoint={"before": "29m", "requeue": 1}, command="sleep 100")
    result = lsf_user.hpcgen("submit", job, "--wait")
    log = lsf_user.cluster.log(result.stdout.strip())
    assert (result.returncode, log.count("the time limit is near")) == (75, 2), log
    assert "no requeue left" in log
    assert not list(lsf_user.folder.glob(".hpcgen-*"))


@pytest.mark.long
def test_slurm_warns_by_itself(slurm_user):
    """Slurm looks twice a minute for warnings that are due within 30 s, so this one comes after 5 to 35 s."""
    job = start(slurm_user, nodes=2, launcher="srun", walltime="10m", checkpoint={"before": "565s", "requeue": 1})
    assert_resumed(slurm_user, job, 2)


def test_lsf_counts_a_requeue_from_outside(lsf_user):
    job = start(lsf_user, command='echo "run $HPCGEN_RESTART" >> events; ((HPCGEN_RESTART)) || sleep 60')
    lsf_user.await_events("run", 1)
    lsf_user.cluster.command("brequeue", job)
    assert (finish(lsf_user, job).status, lsf_user.events("run")) == (0, [["0"], ["1"]])


def test_a_job_that_ends_by_itself_is_not_requeued(user):
    job = start(user, sweep={"status": [0, 3, 99]}, command='echo "run $status" >> events; exit "$status"')
    user.cluster.wait(job)
    assert [record["status"] for record in user.status(job)] == [0, 3, 1]
    assert user.events("run") == [["0"], ["3"], ["99"]]


def test_a_job_that_is_cancelled_while_it_saves_is_not_requeued(user):
    command = (
        "trap 'echo saving now >> events; sleep 61.25' USR1; echo ready now >> events; while sleep 0.1; do :; done"
    )
    job = start(user, command=command, cleanup="echo cleanup now >> events")
    user.await_events("ready", 1)
    warn(user, job)
    user.await_events("saving", 1)
    user.cluster.cancel(job)
    done = user.cluster.wait(job)
    assert done.state in ("CANCELLED", "EXIT")
    assert (len(user.events("ready")), len(user.events("cleanup"))) == (1, 1), done.log


def save_here(folder, job):
    shutil.copy(HERE / "saver.py", folder)
    (folder / "job.yaml").write_text(f"init: echo $$ > pid\n{job}")


def warn_here(folder):
    events = folder / "events"
    wait_until(lambda: events.exists() and "ready" in events.read_text())
    os.kill(int((folder / "pid").read_text()), signal.SIGURG)


def run_warned(folder, job):
    """The status and log of `hpcgen run`, with the warning given by hand."""
    save_here(folder, job)
    with ThreadPoolExecutor() as pool:
        warning = pool.submit(warn_here, folder)
        done = cli("run", "job.yaml", cwd=folder)
    assert not warning.exception(), done.stderr
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["USR2", "TERM", "INT", "HUP"])
def test_each_signal_reaches_the_program_and_nothing_runs_after_it(tmp_path, name):
    job = f"checkpoint: {{signal: {name}, requeue: 1}}\ncommand: {SAVER} {name}; echo shell $HPCGEN_RESTART"
    status, log = run_warned(tmp_path, job)
    assert (status, printed(log, "saved"), printed(log, "shell")) == (0, [["0", "0", name]], [["1"]]), log


@pytest.mark.parametrize("command", ["timeout 100 {}", "{} & wait", "trap 'echo bye' EXIT; {}"])
def test_what_wraps_the_program_is_spared(tmp_path, command):
    status, log = run_warned(tmp_path, f"checkpoint: {{requeue: 1}}\ncommand: {command.format(SAVER)}")
    assert (status, printed(log, "saved")) == (0, [["0", "0", "USR1"]]), log


def test_a_program_without_a_handler_is_named_and_requeued(tmp_path):
    job = "checkpoint: {requeue: 1}\ncommand: echo ready >> events; ((HPCGEN_RESTART)) || sleep 100; true"
    status, log = run_warned(tmp_path, job)
    assert status == 0
    assert "has no handler for SIGUSR1" in log
    assert "requeue 1 of 1" in log


@pytest.mark.parametrize(("last", "expected"), [("launch echo launched", 75), ("true", 0)])
def test_a_warning_between_launches_stops_only_a_later_launch(tmp_path, last, expected):
    pause = "echo ready >> events; until [[ -e go ]]; do sleep 0.05; done"
    save_here(tmp_path, f"checkpoint: {{signal: USR1}}\nscript: launch true; {pause}; {last}")
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    run = subprocess.Popen([*HPCGEN, "run", "job.yaml"], cwd=tmp_path, **streams)
    warn_here(tmp_path)
    next(line for line in run.stdout if "the time limit is near" in line)
    (tmp_path / "go").touch()
    log = run.communicate(timeout=60)[0]
    assert run.returncode == expected
    assert "launched" not in log


def test_the_example_counts_on_under_run(tmp_path):
    shutil.copy(EXAMPLES / "count.py", tmp_path)
    limits = ["--set", "walltime=60s", "--set", "checkpoint.before=57s", "--set", "checkpoint.requeue=9"]
    result = cli("run", EXAMPLES / "checkpoint.yaml", *limits, "--", "4", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    saved = printed(result.stderr, "saved")[0][-1]
    assert f"starts at {saved}" in result.stdout
    assert result.stdout.endswith("finished at 4\n")


@pytest.mark.parametrize(
    "body",
    [
        "command: '{} && echo NEXT'",
        "command: '({} || true; echo NEXT) | cat; echo NEXT'",
        "command: '{} & wait; echo NEXT'",
        """command: [timeout, "100", sh, -c, "{}; echo NEXT"]""",
        "script: 'launch {} | cat; echo NEXT'",
        "script: '(launch {} | cat; echo NEXT) | cat; echo NEXT'",
        "script: 'out=$(launch {}) || echo NEXT; echo NEXT'",
        "script: 'launch {} & wait; echo NEXT'",
        "script: 'launch {} & sleep 100; echo NEXT'",
        """script: 'launch bash -c "{} && echo NEXT"'""",
    ],
)
def test_nothing_more_runs_after_the_warning(tmp_path, body):
    status, log = run_warned(tmp_path, f"checkpoint: {{}}\nstrict: false\ncleanup: cat state-*\n{body.format(SAVER)}")
    assert (status, "NEXT" in log, "from-0" in log, "Alarm" in log) == (75, False, True, False), log


def test_bash_does_not_report_a_job_that_ends_while_the_warning_is_spread(tmp_path):
    shutil.copy(HERE / "saver.py", tmp_path)
    write_program(tmp_path, "scancel", "echo scancel spoke >&2; sleep 2")
    script = f"(until [[ -s events ]]; do sleep 0.05; done; kill -USR1 $$) &\nlaunch {SAVER} | cat"
    done = run_script(render({"walltime": "1h", "checkpoint": {}, "script": script}), tmp_path)
    log = done.stderr.decode()
    assert (done.returncode, "Alarm" in log) == (75, False), log
    assert "the time limit is near" in log
    assert "scancel spoke" in log


def test_no_shell_traps_a_repeated_warning_while_the_program_saves(tmp_path):
    """In bash 5.2, that trap now and then ends the rank's wrapper, and the program with it."""
    program = """
        report() {
            sleep 1
            for ((above = PPID; ; above = $(sed -n 's/^PPid:.//p' /proc/$above/status))); do
                echo caught $((0x$(sed -n 's/^SigCgt:.//p' /proc/$above/status) >> $(kill -l URG) - 1 & 1))
                ((above == SUPERVISOR)) && exit
            done
        }
        trap report USR1
        kill -URG "$SUPERVISOR"
        while :; do sleep 0.05; done
    """
    write_program(tmp_path, "program", program)
    job = {"walltime": "1h", "checkpoint": {}, "setup": "SUPERVISOR=$$", "command": "program"}
    done = run_script(render(job, "lsf"), tmp_path)
    assert (done.returncode, set(done.stdout.decode().splitlines())) == (75, {"caught 0"}), done.stderr


def test_a_script_in_a_file_and_an_exit_trap_still_run_to_their_end(tmp_path):
    (tmp_path / "run.sh").write_text(f"{SAVER}\necho copied it\n")
    job = "checkpoint: {}\ncommand: trap 'echo trapped it' EXIT; bash run.sh; echo NEXT"
    log = run_warned(tmp_path, job)[1]
    assert [line for line in log.splitlines() if line.endswith((" it", "NEXT"))] == ["copied it", "trapped it"]


def test_the_run_waits_for_every_launch_that_saves(tmp_path):
    slow = "trap 'sleep 1; touch slow; exit' USR1; touch up; while :; do sleep 0.05; done"
    script = f'launch bash -c "{slow}" &\n  until [[ -e up ]]; do sleep 0.05; done\n  launch {SAVER}'
    status, log = run_warned(tmp_path, f"checkpoint: {{}}\ncleanup: ls slow\nscript: |\n  {script}")
    assert (status, "slow" in log.splitlines()) == (75, True), log


def test_a_requeue_by_others_leaves_the_jobs_own(user):
    job = start(user, command=f"{SAVER} USR1 2")
    user.await_events("ready", 1)
    if user.cluster.profile == "pbs":
        user.cluster.rerun(job)
    else:
        user.cluster.command(*(["scontrol", "requeue"] if user.cluster.profile == "slurm" else ["brequeue"]), job)
    wait_until(lambda: hurry(user, job) and len(user.events("ready")) == 2, 90)
    warn(user, job)
    done = finish(user, job)
    assert (done.status, user.events("resumed")) == (0, [["2", "0", "from-1"]]), done.log
    assert not list(user.folder.glob(".hpcgen*"))


def start_preemptible(user, **keys):
    user.cluster.need_accounting()
    user.cluster.alone()
    return start(user, queue="scav", exclusive=True, nodes=2, launcher="srun", **keys)


def preempt(user):
    """Slurm sends TERM to the job's step, and takes the nodes when its 20 s of grace are over."""
    user.cluster.submit("#!/bin/sh\n", "--partition=owner", "--exclusive", "--output=/dev/null")


def test_a_preempted_job_is_requeued_whatever_its_count(slurm_user):
    job = start_preemptible(slurm_user, checkpoint={"signal": "TERM"}, command=f"{SAVER} TERM")
    slurm_user.await_events("ready", 2)
    preempt(slurm_user)
    done = finish(slurm_user, job)
    assert (done.status, "preempted" in done.log) == (0, True), done.log
    # slurmstepd itself may send TERM twice, so the signals are not counted.
    assert printed(done.log, "resumed") == [["1", "0", "from-0"], ["1", "1", "from-0"]], done.log


@pytest.mark.long
def test_without_a_checkpoint_a_preempted_job_is_left_to_slurm(slurm_user):
    first_run = "trap exit TERM; echo ready $HPCGEN_RANK >>events; while :; do sleep 0.1; done"
    command = f"((SLURM_RESTART_COUNT)) && echo again $HPCGEN_RANK && exit; {first_run}"
    job = start_preemptible(slurm_user, checkpoint=None, command=command)
    slurm_user.await_events("ready", 2)
    preempt(slurm_user)
    done = finish(slurm_user, job)
    assert (done.status, printed(done.log, "again")) == (0, [["0"], ["1"]]), done.log
    assert "waiting for Slurm" in done.log


def test_ranks_that_are_ended_from_outside_have_not_finished(slurm_user):
    command = "trap 'exit 0' TERM; echo ready 0 >>events; while :; do sleep 0.1; done"
    job = start(slurm_user, checkpoint=None, launcher="srun", command=command)
    slurm_user.await_events("ready", 1)
    slurm_user.cluster.command("scancel", "--signal=TERM", f"{job}.0")
    done = slurm_user.cluster.wait(job)
    assert (done.status, "first failure: SIGTERM to rank 0" in done.log) == (143, True), done.log


def test_on_pbs_the_script_times_itself_by_the_limit_that_the_job_really_has(user_of):
    user = user_of("pbs")
    shutil.copy(HERE / "saver.py", user.folder)
    keys = {"walltime": "2h", "checkpoint": {"before": "54s"}, "command": SAVER}
    done = user.cluster.run(render({"nodes": 2, "launcher": "torch"} | keys, "pbs"), "-l", "walltime=1:00")
    assert (done.status, user.events("saved")) == (75, [["0", "0", "USR1"], ["0", "1", "USR1"]]), done.log


def test_on_pbs_jobs_wait_for_the_last_run_and_cancel_finds_it(user_of):
    user = user_of("pbs")
    shutil.copy(HERE / "saver.py", user.folder)
    user.cluster.configure(kill_delay=10)
    before = user.submit(user.job("before.yaml", command="true"), "--wait")
    keys = {"walltime": "1h", "after": before, "checkpoint": {"requeue": 2}, "command": f"{SAVER} USR1 2"}
    first = user.submit(user.job(cleanup="echo id $HPCGEN_JOB_ID >>events", **keys))
    waiting = [user.submit(user.job(after={how: first}, command=f"echo ran {how} >>events")) for how in ("ok", "any")]
    user.await_events("ready", 1)
    warn(user, first)
    user.await_events("ready", 2)
    user.cluster.wait(first)
    waiting.append(user.submit(user.job(after=first, command="echo ran late >>events")))
    piped = user.cluster.submit(render({"after": first, "command": "echo ran piped >>events"}, "pbs"))
    assert user.cluster.wait(piped).status != 0
    [record] = wait_until(lambda: [each for each in user.status(first) if each["reason"]])
    assert (record["id"], record["state"], user.events("ran")) == (first, "running", [])
    assert [each["state"] for each in user.status(*waiting)] == ["pending"] * 3
    assert user.hpcgen("cancel", first).returncode == 0
    wait_until(lambda: user.status(first)[0]["state"] == "cancelled")
    assert [user.cluster.wait(job).status for job in waiting] == [None, 0, None]
    assert user.events("id") == [[user.cluster.number(first)]] * 2


def test_on_pbs_a_chain_goes_on_when_the_requeued_job_has_finished(user_of):
    user = user_of("pbs")
    shutil.copy(HERE / "saver.py", user.folder)
    files = [
        user.job("a.yaml", walltime="1h", checkpoint=ONCE, command=SAVER),
        user.job("b.yaml", command="cat events"),
    ]
    waiter = user.start("submit", *files, "--chain", "--wait")
    first, second = (waiter.stdout.readline().strip() for _ in files)
    user.await_events("ready", 1)
    warn(user, first)
    assert (waiter.communicate(timeout=120)[0], waiter.returncode) == ("", 0)
    assert printed(user.cluster.log(second), "resumed") == [["1", "0", "from-0"]]
