"""`checkpoint.run`, for programs that watch a file."""

import sys

import pytest

from tests.lifecycle.test_checkpoints import finish, warn
from tests.support import notes, refusal, render

WATCHER = """
import os, time
def say(word):
    with open("events", "a") as events:
        events.write(f"{word} {os.environ['HPCGEN_RESTART']} {os.environ['HPCGEN_RANK']}\\n")
say("up")
while os.environ["HPCGEN_RESTART"] == "0" and not os.path.exists("STOP"):
    time.sleep(0.05)
say("saved")
"""
PROGRAM = f"{sys.executable} -IS watcher.py"
LOOP = """echo up $HPCGEN_RESTART $HPCGEN_RANK >>events
    until ((HPCGEN_RESTART)) || [[ -e STOP ]]; do sleep 0.1; done
    echo saved $HPCGEN_RESTART $HPCGEN_RANK >>events"""


@pytest.mark.parametrize(
    ("command", "after"),
    [(f"{PROGRAM} && echo next $HPCGEN_RESTART >>events", [["1"]] * 2), (LOOP, [])],
    ids=["program", "loop"],
)
def test_it_runs_once_in_place_of_a_signal_and_the_job_comes_back(user, command, after):
    (user.folder / "watcher.py").write_text(WATCHER)
    job = {"walltime": "1h", "nodes": 2, "launcher": user.cluster.own_launcher, "command": command}
    job |= {
        "setup": "FILE=STOP; rm -f STOP",
        "checkpoint": {"run": "echo ran $(uname -n) >>events; touch $FILE", "requeue": 1},
    }
    id = user.cluster.submit(render(job, user.cluster.profile))
    user.await_events("up", 2)
    warn(user, id)
    assert (finish(user, id).status, len(user.events("ran")), user.events("next")) == (0, 1, after)
    assert user.events("saved") == [[restart, rank] for restart in "01" for rank in "01"]


def test_without_a_warning_it_does_not_run_or_linger(lsf):
    done = lsf.run(render({"walltime": "1h", "checkpoint": {"run": "echo STOP"}, "script": "launch true; wait"}, "lsf"))
    assert (done.status, "STOP" in done.log, "stopping" in done.log) == (0, False, False)


def test_mistakes():
    job = {"walltime": "1h", "command": "./a"}
    assert "takes the place of `signal`" in refusal(job | {"checkpoint": {"run": "true", "signal": "TERM"}})
    assert "checkpoint.run" in refusal(job | {"checkpoint": {"run": "if true"}})
    assert "rm -f STOP" in notes(job | {"checkpoint": {"run": "touch STOP"}})
