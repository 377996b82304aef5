"""A failure ends the job promptly and non-zero, and cleanup runs however it ends."""

import uuid

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed, render, run_script, write_profile, write_program

PROGRAMS = "programs: {openmpi: mpirun.openmpi, mpich: mpiexec.mpich}"


def sleeper():
    """A command that outlasts any test, and that nothing else on the machine runs."""
    return f"sleep 600.{uuid.uuid4().int % 10**9}"


@pytest.mark.parametrize("launcher", ["native", "openmpi", "mpich"])
def test_one_failed_rank_ends_the_job_even_through_a_pipe(cluster, launcher):
    sleep = sleeper()
    job = {
        "nodes": 2,
        "tasks_per_node": 2,
        "launcher": cluster.own_launcher if launcher == "native" else launcher,
        "script": f"launch bash -c '((HPCGEN_RANK == 3)) && exit 3; {sleep}' | tee out\necho AFTER 1",
        "cleanup": "echo CLEANED 1",
    }
    done = cluster.run(render(job, write_profile(cluster.folder, f"extends: {cluster.profile}\n{PROGRAMS}")))
    assert done.status != 0
    assert (printed(done.log, "AFTER"), printed(done.log, "CLEANED")) == ([], [["1"]])
    assert wait_until(lambda: not cluster.processes(sleep))


def test_tasks_that_outlive_their_blaunch_are_stopped_before_the_script_goes_on(lsf):
    lsf.configure(blaunch_orphans=True)
    command = f"""if ((HPCGEN_RANK)); then
        trap 'touch stopped; exit' TERM && touch up && {sleeper()}
    else
        until [[ -e up ]]; do sleep 0.1; done; exit 3
    fi"""
    done = lsf.run(render({"nodes": 2, "launcher": "blaunch", "command": command, "cleanup": "echo SEEN stop*"}, "lsf"))
    assert (done.status, printed(done.log, "SEEN")) == (3, [["stopped"]]), done.log


def test_a_rank_that_keeps_forking_leaves_nothing_to_hold_the_pipe(tmp_path):
    forks = f"for _ in {{1..200}}; do {sleeper()} & sleep 0.001; done; wait"
    job = {"tasks": 2, "launcher": "torch", "script": f"launch bash -c '((HPCGEN_RANK)) && exit 3; {forks}' | cat"}
    assert run_script(render(job, "lsf"), tmp_path).returncode == 3


def test_one_failed_rank_ends_jsrun(lsf):
    lsf.configure(csm=True)
    profile = write_profile(lsf.folder, "extends: lsf\nlsf: {allocation: nodes}")
    job = {"nodes": 2, "launcher": "jsrun", "command": f"if ((HPCGEN_RANK)); then exit 3; fi; {sleeper()}"}
    done = lsf.run(render(job, profile), timeout=30)
    assert done.status != 0
    assert "rank 1 ended with status 3" in done.log


@pytest.mark.parametrize("keys", [{}, {"nodes": 2, "launcher": "mpi"}], ids=["plain", "mpi"])
def test_cleanup_runs_on_the_schedulers_kill_signal(cluster, keys):
    sleep = sleeper()
    job = {"command": f"touch started; {sleep}", "setup": "A=1", "cleanup": "sleep 0.3; echo $A >>cleaned"} | keys
    number = cluster.submit(render(job, cluster.profile))
    wait_until((cluster.folder / "started").exists, 90)
    cluster.cancel(number)
    assert cluster.wait(number).state in ("CANCELLED", "EXIT")
    assert (cluster.folder / "cleaned").read_text() == "1\n"
    assert wait_until(lambda: not cluster.processes(sleep))


def test_cleanup_runs_at_lsfs_time_limit(lsf):
    lsf.configure(minute=2)
    done = lsf.run(render({"walltime": "1m", "command": sleeper(), "cleanup": "echo CLEANED 1"}, "lsf"))
    assert (done.status, printed(done.log, "CLEANED")) == (140, [["1"]])


def test_a_missing_workdir_fails_the_job(cluster):
    done = cluster.run(
        render({"workdir": "/no/such", "command": "echo RAN 1", "cleanup": "echo RAN 2"}, cluster.profile)
    )
    assert (done.status, printed(done.log, "RAN")) == (1, [])
    assert "cannot enter the folder /no/such" in done.log


def test_a_missing_launcher_is_one_clear_line(tmp_path):
    profile = write_profile(tmp_path, "extends: lsf\nprograms: {openmpi: no-such-mpirun}")
    result = run_script(render({"launcher": "mpi", "strict": False, "command": "true"}, profile), tmp_path)
    assert result.returncode == 127
    line, last = result.stderr.decode().splitlines()
    assert last.endswith("status 127")
    assert "the program no-such-mpirun is missing" in line


@pytest.mark.parametrize(
    ("job", "status", "output"),
    [
        ({"command": "true"}, 0, "clean"),
        ({"command": "exit 7"}, 7, "clean"),
        ({"command": "exec false"}, 1, "clean"),
        ({"command": "false | cat; echo on"}, 1, "clean"),
        ({"command": "false; echo on", "strict": False}, 0, "on clean"),
        ({"command": "echo $NEVER_SET on"}, 0, "on clean"),
        ({"script": "(exit 5)\necho on"}, 5, "clean"),
        ({"script": "echo on\n(exit 5)", "strict": False}, 5, "on clean"),
        ({"init": "false", "command": "echo on"}, 1, ""),
        ({"setup": "false", "command": "echo on"}, 1, ""),
        ({"command": "exit 7", "cleanup": "echo clean; exit 0"}, 7, "clean"),
        ({"command": "true", "cleanup": "echo clean; (exit 4); echo more"}, 4, "clean"),
        ({"command": "exit 7", "cleanup": "echo clean; exit 4"}, 7, "clean"),
        ({"command": "true", "cleanup": "false; echo clean; false", "strict": False}, 0, "clean"),
        ({"init": "false", "env": {"OUT": "a"}, "command": "true", "cleanup": 'echo rm "$OUT"/*'}, 1, ""),
        ({"workdir": "$NEVER_SET", "command": "echo on"}, 1, ""),
    ],
)
def test_status_and_cleanup(tmp_path, job, status, output):
    result = run_script(render({"cleanup": "echo clean"} | job), tmp_path)
    assert (result.returncode, result.stdout.decode().split()) == (status, output.split())


@pytest.mark.parametrize(
    ("script", "cleaned"),
    [("true", b"/a/\n"), ("false", b"/a/\n"), ("exit 3", b"/a/\n"), ("kill $$", b"/a/\n"), ("return", b"")],
)
def test_cleanup_has_declared_variables_or_stops_at_them(tmp_path, script, cleaned):
    job = {"setup": "declare -x OUT=/a", "script": script, "cleanup": 'echo "$OUT"/'}
    assert run_script(render(job), tmp_path).stdout == cleaned


@pytest.mark.parametrize(
    ("script", "message"),
    [("launch no-such", b"the program no-such is missing"), ("launch echo {1..30000}", b"past Linux's 128 kB")],
)
def test_a_launch_that_cannot_work_names_the_cause(tmp_path, script, message):
    write_program(tmp_path, "mpirun", 'while [[ $1 != bash ]]; do shift; done; exec "$@"')
    job = render({"tasks": 2, "launcher": "openmpi", "script": script}, "local")
    result = run_script(job, tmp_path, env={"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_LOCAL_RANK": "0"})
    assert result.returncode != 0
    assert message in result.stderr


def test_the_log_names_the_line_that_failed(tmp_path):
    script = render({"script": "true\ngrep -q x /dev/null\ntrue"})
    line = script.splitlines().index("    grep -q x /dev/null") + 1
    assert f"line {line} ended with status 1: grep -q x /dev/null" in run_script(script, tmp_path).stderr.decode()
