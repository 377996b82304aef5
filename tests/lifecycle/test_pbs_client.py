"""The PBS client, on what OpenPBS printed and on the stand-in."""

import json

import pytest

from hpcgen.errors import HpcgenError
from hpcgen.schedulers.pbs.client import CLIENT
from hpcgen.schedulers.pbs.listing import from_json, from_text
from hpcgen.schedulers.pbs.records import records_from
from hpcgen.spec.ids import JobId
from tests.labs.clusters import LABS
from tests.support import printed

RECORDED = LABS / "pbs/recorded"
FOLDER = "/home/alice/proj"


def text_of(name):
    return (RECORDED / name).read_text(errors="surrogateescape")


def recorded(name):
    return records_from(from_json(text_of(f"qstat-{name}.json"), "Jobs"))


@pytest.mark.parametrize(
    ("name", "state", "status", "reason", "log"),
    [
        ("queued", "pending", None, "Not Running: Insufficient amount of resource: ngpus", "waits.o353"),
        ("never-runs", "pending", None, "Can Never Run", "never.o354"),
        ("waiting", "pending", None, "", "later.o357"),
        ("held", "suspended", None, "held", "held.o355"),
        ("held-dependency", "pending", None, "dependency: afterok:352.head", "child.o356"),
        ("held-bad-log-folder", "pending", None, "too many failed attempts", "nodir/y.log"),
        ("running", "running", None, "", "solver.o352"),
        ("running-23.06.06", "running", None, "", "solver.o352"),
        ("finished", "done", 0, "", "solver.o352"),
        ("failed", "failed", 3, "", "exit3.log"),
        ("walltime", "timeout", None, "exceeded resource walltime", "wall.log"),
        ("deleted-running", "cancelled", 143, "terminated by alice", "del.log"),
        ("deleted-queued", "cancelled", None, "terminated", "never.o354"),
        ("dependency-failed", "cancelled", None, "its dependency cannot be met", "zerodep.log"),
        ("log-not-delivered", "done", 0, "", "nodir2/236.head.OU"),
        ("array-finished", "failed", None, "", "sweep.o358.^array_index^"),
    ],
)
def test_each_recorded_state(name, state, status, reason, log):
    [record] = recorded(name)
    assert (record.state, record.status, record.output) == (state, status, f"{FOLDER}/{log}")
    assert (reason in record.reason, bool(record.reason)) == (True, bool(reason))


def test_an_element_that_waits_does_not_have_its_arrays_status():
    assert [(record.id, record.state, record.status) for record in recorded("array-running-t")] == [
        ("358[].head_0", "failed", 3),
        ("358[].head_1", "running", None),
        ("358[].head_2", "running", None),
        ("358[].head_3", "pending", None),
    ]


@pytest.mark.parametrize("name", ["qstat-f-running.txt", "qstat-fw-running.txt"])
def test_the_text_gives_what_the_json_does(name):
    assert records_from(from_text(text_of(name))) == recorded("running")
    assert recorded("running")[0].hosts == "n1,n2"


def test_invalid_json_costs_no_job(fake):
    invalid, text = RECORDED / "qstat-odd-values-23.06.06.json.txt", RECORDED / "qstat-f-running.txt"
    fake("qstat", f"[[ $* == *json* ]] && cat {invalid} || cat {text}")
    assert CLIENT.records([JobId("352.head")]) == recorded("running")
    assert recorded("odd-values")[0].state == "suspended"


def test_nor_does_json_that_holds_only_the_first(fake):
    first, text = RECORDED / "qstat-running.json", RECORDED / "qstat-f-running.txt"
    fake("qstat", f"[[ $* == *json* ]] && cat {first} || {{ cat {text}; sed s/352/353/ {text}; }}")
    assert [each.id for each in CLIENT.records([JobId("352.head"), JobId("353.head")])] == ["352.head", "353.head"]


def test_without_history_an_element_that_has_ended_is_not_taken_for_a_success(fake):
    rows = {
        "7[1].head": {"job_state": "X", "substate": 92, "comment": "Subjob finished"},
        "7[2].head": {"job_state": "R"},
    }
    no_history = "qstat: PBS is not configured to maintain job history"
    listing = json.dumps({"timestamp": 1, "Jobs": {"7[].head": {"job_state": "B"}} | rows})
    fake("qstat", f"[[ $1 == -x ]] && echo {no_history} >&2 || echo '{listing}'")
    assert [(each.id, each.state) for each in CLIENT.records([JobId("7[].head")])] == [("7[].head_2", "running")]


def test_a_server_that_is_down_is_not_taken_for_a_job_that_is_gone(fake):
    fake("qstat", "echo 'Connection refused\nqstat: cannot connect to server head (errno=15010)' >&2; exit 255")
    with pytest.raises(HpcgenError, match="cannot connect"):
        CLIENT.records([JobId("352.head")])


def test_an_id_may_be_typed_in_any_of_its_forms(user_of):
    user = user_of("pbs")
    array = user.submit(user.job(array="1-2", command="echo part $HPCGEN_INDEX"), "--wait")
    number = user.cluster.number(array)
    for whole in (array, number, f"{number}[]", f"{number}.head"):
        assert [record["id"] for record in user.status(whole)] == [f"{array}_1", f"{array}_2"]
    for element in (f"{array}_2", f"{number}_2", f"{number}[2]", f"{number}[2].head"):
        assert printed(user.hpcgen("logs", element).stdout, "part") == [["2"]]
    # As typed, PBS would take it for an unknown job.
    assert user.hpcgen("submit", user.job(after=number, command="true"), "--wait").returncode == 0


@pytest.mark.parametrize("keys", [{}, {"output": "logs/deep/%j.txt"}, {"array": "1-2"}])
def test_without_history_the_log_is_still_found(user_of, keys):
    user = user_of("pbs")
    user.cluster.configure(history=False)
    id = user.submit(user.job(command="until [[ -e go ]]; do sleep 0.1; done; echo said it", **keys))
    assert {record["state"] for record in user.status() + user.status(id)} <= {"pending", "running"}
    (user.folder / "go").touch()
    user.cluster.wait(id)
    assert printed(user.hpcgen("logs", id).stdout, "said") == [["it"]] * (1 + ("array" in keys))


def test_another_prefix_does_not_cost_the_job_its_header(user_of):
    user = user_of("pbs")
    user.cluster.env["PBS_DPREFIX"] = "#OTHER"
    assert user.status(user.submit(user.job(name="named", command="true")))[0]["name"] == "named"
