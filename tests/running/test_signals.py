"""A kill signal reaches processes one by one, in no set order. No order may cost a job its cleanup or its last save."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed, render

CHECKPOINT = {"walltime": "1h", "bind": "none", "checkpoint": {"requeue": 1}}
# It counts for longer than a shell waits before it passes a signal on.
COUNTER = """
trap 'echo TERM; signalled=1' TERM
exec 7<> <(:)
echo $PPID > starting; mv starting up
until [[ $signalled ]]; do read -t 0.01 -u 7 || :; done
for _ in {1..200}; do read -t 0.01 -u 7 || :; done
"""


@pytest.fixture
def start(tmp_path):
    """start(job) gives the batch shell, which leads a session, once the job has made the file `up`."""
    with contextlib.ExitStack() as stack:

        def start(job):
            (tmp_path / "job.sh").write_text(render(job, "local"))
            (tmp_path / "up").unlink(missing_ok=True)
            options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
            shell = stack.enter_context(subprocess.Popen(["bash", "job.sh"], cwd=tmp_path, **options))
            stack.callback(lambda: shell.poll() is None and os.killpg(shell.pid, signal.SIGKILL))
            wait_until((tmp_path / "up").exists)
            wait_until(lambda: all(map(is_asleep, session(shell))))
            return shell

        yield start


def session(shell):
    found = []
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(ProcessLookupError):
            if os.getsid(int(path.name)) == shell.pid:
                found.append(int(path.name))
    return sorted(found)


def is_asleep(process):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] in "SZ"
    return True


def terminate(processes, pause=0):
    for process in processes:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGTERM)
        time.sleep(pause)


@pytest.mark.parametrize("keys", [{"command": COUNTER}, {"script": f"launch true{COUNTER}"}], ids=["rank", "script"])
@pytest.mark.parametrize("order", [list, reversed])
def test_a_signal_to_every_process_arrives_once(start, keys, order):
    shell = start(CHECKPOINT | keys)
    terminate(order(session(shell)), pause=0.03)
    log = shell.communicate(timeout=30)[0]
    assert log.splitlines().count("TERM") == 1, log


def test_a_signal_to_a_ranks_wrapper_alone_is_passed_on_once(start, tmp_path):
    shell = start(CHECKPOINT | {"command": COUNTER})
    wrapper = int((tmp_path / "up").read_text())
    terminate([wrapper, wrapper], pause=0.2)
    log = shell.communicate(timeout=30)[0]
    assert (log.splitlines().count("TERM"), shell.returncode) == (1, 0), log


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGUSR2])
def test_a_signal_to_the_batch_shell_alone_ends_the_job(start, number):
    script = "launch true; touch up; while :; do sleep 0.1; done"
    shell = start(CHECKPOINT | {"script": script, "cleanup": "echo cleanup ran"})
    shell.send_signal(number)
    log = shell.communicate(timeout=30)[0]
    assert (printed(log, "cleanup"), shell.returncode) == ([["ran"]], 143), log


@pytest.mark.parametrize("keys", [{}, CHECKPOINT], ids=["plain", "checkpoint"])
@pytest.mark.parametrize("order", [list, reversed])
def test_cleanup_runs_in_any_order(start, keys, order):
    for _ in range(8):
        shell = start(keys | {"command": "touch up; exec sleep 60", "cleanup": "echo cleanup ran"})
        terminate(order(session(shell)))
        log = shell.communicate(timeout=30)[0]
        assert printed(log, "cleanup") == [["ran"]], log


@pytest.mark.parametrize("ending", ["exit 3", "fail() { false; }; fail", "true"])
def test_no_moment_of_a_signal_costs_the_job_its_cleanup(tmp_path, ending):
    # Each run signals all of its processes a little later, from before the job's last line to after it.
    for delay in range(0, 400, 25):
        script = f"(for _ in {{0..{delay * 10}}}; do :; done; kill 0) & for _ in {{1..1000}}; do :; done; {ending}"
        (tmp_path / "job.sh").write_text(render({"script": script, "cleanup": "echo cleanup ran"}, "local"))
        done = subprocess.run(["bash", "job.sh"], cwd=tmp_path, capture_output=True, text=True, start_new_session=True)
        assert printed(done.stdout, "cleanup") == [["ran"]], done.stderr


def test_a_signal_to_the_batch_shell_as_it_starts_is_never_lost(tmp_path):
    (tmp_path / "job.sh").write_text(render(CHECKPOINT | {"command": "sleep 60"}, "local"))
    shells = []
    for delay in range(0, 40, 2):
        shells.append(subprocess.Popen(["bash", "job.sh"], cwd=tmp_path, start_new_session=True))
        time.sleep(delay / 1000)
        shells[-1].terminate()
    statuses = {shell.wait(30) for shell in shells}
    for shell in shells:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    assert statuses <= {143, -signal.SIGTERM}
