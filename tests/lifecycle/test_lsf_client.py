"""The ways in which LSF's versions and sites answer, on the stand-in and from text in the forms of IBM's manuals."""

import json
import os

import pytest

from hpcgen.lifecycle import watching
from hpcgen.lifecycle.logs import read_log
from hpcgen.schedulers.lsf.client import CLIENT
from hpcgen.schedulers.lsf.long_format import rows_in
from hpcgen.schedulers.lsf.records import records_from
from hpcgen.spec.ids import JobId
from tests.labs.clusters import wait_until
from tests.lifecycle.answers import in_turn

ENDINGS = {
    "cancelled": "OWNER ADMIN FORCE_OWNER FORCE_ADMIN BUCKET_KILL ORPHAN_SYSTEM",
    "timeout": "RUNLIMIT DEADLINE",
    "failed": """CHKPNT CPULIMIT CSM_ALLOC CWD_NOTEXIST DATA EXTERNAL_SIGNAL KUBE LOAD MC_RECALL MEMLIMIT OTHER PREEMPT
        PRE_EXEC_FAIL PROCESSLIMIT RC REMOVE_HUNG_JOB REQUEUE_ADMIN REQUEUE_OWNER REQUEUE_RC RMS SWAP THREADLIMIT
        UNKNOWN WINDOW ZOMBIE""",
}


@pytest.fixture
def here(lsf, monkeypatch, hurry):
    """The stand-in, for calls from this process."""
    monkeypatch.setenv("PATH", lsf.env["PATH"])
    return lsf


def records(*id):
    return watching.look_up(CLIENT, [JobId(*id)])[JobId(*id)]


@pytest.mark.parametrize(
    "site",
    [
        {"version": "10.1.0.1"},
        {"version": "8.0", "banner": "Welcome"},
        {"forget_finished": True, "event_log_switches": 3, "display_year": True},
    ],
    ids=["columns", "prose", "old-log-with-years"],
)
def test_every_way_of_asking_gives_the_same_records(here, site):
    folder = here.folder / ("a %J folder\\with a long name, " * 3).strip()
    folder.mkdir()
    options = "-J 'part[1-2]' -o out-%J-%I -e err-%J -n 2 -R 'span[ptile=1]'"
    here.command("sh", "-c", f"cd a*; bsub {options} 'exit $((LSB_JOBINDEX - 1))'; bsub -H -J 'held^up' true")
    here.wait("101")
    expected = records("101") + records("102")
    assert [(each.id, each.name, each.state, each.status, each.hosts) for each in expected] == [
        ("101_1", "part", "done", 0, "n1,n2"),
        ("101_2", "part", "failed", 1, "n1,n2"),
        ("102", "held^up", "suspended", None, ""),
    ]
    assert (expected[1].output, os.path.isfile(expected[1].output)) == (f"{folder}/out-101-2", True)
    here.configure(**site)
    if site != {"version": "10.1.0.1"}:  # these are not read from prose
        expected = [each._replace(started=None, elapsed=None, peak_memory=None) for each in expected]
    assert (records("101") + records("102"), records("999")) == (expected, [])


def test_every_state_has_its_meaning(here):
    states = {"PROV": "pending", "WAIT": "pending", "SSUSP": "suspended", "UNKWN": "running", "ZOMBI": "failed"}
    id = here.submit("true", "-H", "-J", f"x[1-{len(states)}]")
    for element, word in zip(here._elements(id), states, strict=True):
        element.shown_as, element.pend_reason = word, ""
    assert {record.reason: record.state for record in records(id)} == states


def test_every_reason_for_an_end_has_its_meaning():
    expected = {f"TERM_{word}": state for state, words in ENDINGS.items() for word in words.split()}
    expected |= {"job killed by owner": "cancelled", "job killed after reaching LSF run time limit": "timeout"}
    rows = [{"JOBID": str(at), "STAT": "EXIT", "EXIT_REASON": reason} for at, reason in enumerate(expected, 1)]
    assert {record.reason: record.state for record in records_from(rows)} == expected


@pytest.mark.parametrize(
    ("events", "state", "status", "hosts"),
    [
        (["Exited by signal 9. The CPU time used is 1.0 seconds", "Completed <exit>"], "failed", 137, "a,b"),
        (["Exited with exit code 99.", "Pending: Job has been requeued"], "pending", None, ""),
        (["Exited; job will be requeued and rerun", "Dispatched to <c>", "Done successfully."], "done", 0, "c"),
        (["Pending: Job has been requeued", "Signal <KILL> requested by user <me>", "Exited"], "cancelled", None, ""),
        (["Suspended: Job was preempted"], "suspended", None, "a,b"),
        (["Unknown; unable to reach the execution host"], "running", None, "a,b"),
    ],
)
def test_a_history_is_read_to_its_end(events, state, status, hosts):
    start = "Dispatched 3 Task(s) on Host(s) <2*a> <1*b>, Allocated 3 Slot(s) on Host(s) <2*a> <1*b>"
    lines = (f"Mon Mar  3 09:00:00: {event};\n" for event in ["Submitted from host <h>, CWD </w>", start, *events])
    [record] = records_from(rows_in("Job <7>, User <me>, Command <echo , Status <DONE>, ok>\n" + "".join(lines)))
    assert (record.state, record.status, record.hosts) == (state, status, hosts)


def test_a_wait_outlasts_the_moment_between_a_kill_and_its_requeue(fake, hurry):
    rows = [{"STAT": "EXIT", "EXIT_REASON": "TERM_REQUEUE_OWNER"}, {"STAT": "PEND"}, {"STAT": "DONE"}]
    listings = [json.dumps({"COMMAND": "bjobs", "RECORDS": [{"JOBID": "7"} | row]}) for row in rows]
    fake("bjobs", in_turn(*(f"echo '{listing}'" for listing in listings)))
    assert watching.wait(watching.Poller(CLIENT), [JobId("7")])[JobId("7")][0].state == "done"


def test_ranges_and_forwarded_jobs_are_cancelled_though_left_out_of_an_answer(lsf_user):
    lsf = lsf_user.cluster
    id = lsf.submit("true", "-H", "-J", "x[1-6]")
    lsf.configure(forwarded={"12@west": int(id)})
    for element in lsf._elements(id):
        element.omissions = 1
    assert lsf_user.hpcgen("cancel", f"{id}[1-3:2]").returncode == 0
    assert lsf_user.hpcgen("cancel", "12[4]@west").returncode == 0
    lsf.command("bkill", "-b", f"{id}[6]")
    cancelled = [record["id"] for record in lsf_user.status("12@west") if record["state"] == "cancelled"]
    assert cancelled == [f"{id}_{index}" for index in (1, 3, 4, 6)]


def test_the_users_variables_do_not_disturb(lsf_user):
    lsf_user.cluster.env |= dict.fromkeys(["BSUB_QUIET", "BSUB_STDERR", "BSUB_BLOCK", "BSUB_CHK_RESREQ"], "Y")
    assert lsf_user.submit(lsf_user.job(command="true", lsf={"directives": ["-H"]})) == "101"


@pytest.mark.parametrize("is_late", [False, True])
def test_a_suspended_jobs_output_is_read_wherever_bpeek_puts_its_heading(here, is_late):
    here.configure(late_bpeek_heading=is_late)
    id = here.submit("echo out; echo err >&2; touch said; sleep 100", "-o", "o", "-e", "e")
    wait_until((here.folder / "said").exists)
    here.command("bstop", id)
    [record] = records(id)
    assert (record.state, read_log(CLIENT, record)) == ("suspended", "out\nerr\n")


def test_the_log_of_a_job_that_ends_while_it_is_read_is_not_lost(fake, tmp_path):
    fake("bpeek", "echo words >log; echo 'Job <7> : Already finished.' >&2; exit 255")
    [record] = records_from([{"JOBID": "7", "STAT": "RUN", "OUTPUT_FILE": "log", "SUB_CWD": str(tmp_path)}])
    assert read_log(CLIENT, record) == "words\n"


def test_a_log_is_shown_while_lsf_is_down(lsf_user):
    id = lsf_user.cluster.run("echo said it", "-o", "any name").id
    lsf_user.cluster.configure(down=True)
    result = lsf_user.hpcgen("logs", id)
    assert (result.returncode, result.stdout.endswith("\nsaid it\n"), result.stderr) == (0, True, "")
