"""What Slurm up to 26.05 prints and the lab's does not. The forms are those of SchedMD's source and manuals."""

import json
from pathlib import Path

import pytest

from hpcgen.lifecycle.watching import look_up
from hpcgen.schedulers.slurm.client import CLIENT
from hpcgen.spec.ids import JobId
from tests.lifecycle.answers import queued, row

SLUID = "s5K1KKYAYG5D00"
STATES = {
    "pending": "PENDING CONFIGURING POWER_UP_NODE EXPEDITING REQUEUED REQUEUE_FED REQUEUE_HOLD RESV_DEL_HOLD",
    "running": "RUNNING COMPLETING RESIZING SIGNALING STAGE_OUT UPDATE_DB YET_TO_COME",
    "suspended": "SUSPENDED STOPPED SPECIAL_EXIT",
    "done": "COMPLETED",
    "failed": "FAILED BOOT_FAIL NODE_FAIL OUT_OF_MEMORY PREEMPTED LAUNCH_FAILED RECONFIG_FAIL",
    "cancelled": "CANCELLED",
    "timeout": "TIMEOUT DEADLINE",
}


def records(*id):
    return look_up(CLIENT, [JobId(*id)])[JobId(*id)]


def test_every_state_and_flag_has_its_meaning(fake):
    expected = {word: state for state, words in STATES.items() for word in words.split()}
    fake("squeue", "\n".join(queued(number, word, name=word) for number, word in enumerate(expected, 1)))
    found = {record.name: record for record in CLIENT.records([])}
    assert {word: record.state for word, record in found.items()} == expected
    assert [found[word].reason for word in ("RUNNING", "STAGE_OUT", "NODE_FAIL")] == ["", "STAGE_OUT", "NODE_FAIL"]


def test_an_exit_code_that_is_no_status_is_unknown(fake):
    statuses = {"200:0": 200, "0:9": 137, "51200": 200, "139": 139, "": None, "0:125": None, "4294967294": None}
    fake("squeue", "\n".join(queued(number, "FAILED", code) for number, code in enumerate(statuses, 1)))
    assert [record.status for record in CLIENT.records([])] == list(statuses.values())


def test_a_job_that_runs_on_a_sibling_cluster_has_not_failed(fake):
    fake("squeue", f"[[ $* != *--federation* ]] || {{ {queued('9', 'RUNNING')}; }}; {queued('9', 'REVOKED')}")
    assert [record.state for record in records("9")] == ["running"]


@pytest.mark.parametrize(
    ("id", "pattern", "name"),
    [
        ("7_13", "%A-%a-%b-%3b-%j-%J-%s-%n-%2t-%N-%u-%5x-%%j", "7-13-3-003-20-20-batch-0-00-n1-me-job-%j"),
        ("7_13", "%12j.%q%", "0000000020.%q%"),
        ("20", "%A-%2r-%S", f"20-02-{SLUID}"),
        ("20", r"a\\b-%j", r"a\b-%j"),
        ("20", "(null)", "slurm-20.out"),
        ("7_13", "/w%j/slurm-%A_%a.out", "slurm-7_13.out"),
    ],
)
def test_a_logs_name_is_filled_in(fake, id, pattern, name):
    job = queued(id, "RUNNING", number=20, folder="/w%j", output=pattern, error="(null)", restarts=2)
    fake("squeue", f"case $* in *Sluid*) {row(20, SLUID)};; *) {job};; esac")
    [record] = CLIENT.records([])
    assert (record.output, record.error) == (f"/w%j/{name}", None)


def test_a_pattern_that_an_older_slurm_left_alone_is_found(fake, tmp_path):
    fake("squeue", queued("7_13", "RUNNING", folder=tmp_path, output="%A-%b"))
    Path("7-%b").touch()
    assert CLIENT.records([])[0].output == f"{tmp_path}/7-%b"


def test_a_sluid_names_its_job(fake):
    fake("squeue", f"[[ $* == *--jobs={SLUID}\\ * ]] && {{ {queued('7_13', 'RUNNING')}; }}")
    assert [record.id for record in records(SLUID)] == ["7_13"]


@pytest.mark.parametrize(("version", "shown", "more"), [("24.11.5", "72:0", [1]), ("26.05.3", "200:0", [1, SLUID])])
def test_a_newer_sacct_gives_the_true_status_and_the_log(fake, hurry, version, shown, more):
    fake("squeue", "echo 'Invalid job id specified' >&2; exit 1")
    rest = 8, "me", "/w/%j-%N-%r.out", "", *more
    table = row("7_1", "job", "FAILED", shown, "gpu", "n1", "/w", 1700000000, "01:00:02", "", *rest)
    for step, peak in (("batch", "2048K"), ("0", "1.5G")):
        table += ";" + row(f"7_1.{step}", "job", "FAILED", shown, "", "n1", "", 1700000000, "00:01", peak, *rest)
    listing = json.dumps({"jobs": [{"job_id": 8, "exit_code": {"return_code": {"set": True, "number": 200}}}]})
    fake("sacct", f"case $* in --version) echo slurm {version};; *--json) echo '{listing}';; *) {table};; esac")
    [record] = records("7")
    assert (record.status, record.reason, record.output, record.error) == (200, "", "/w/8-n1-1.out", None)
    assert (record.started, record.elapsed, record.restarts, record.peak_memory) == (1700000000, 3602, 1, 3 << 29)


def test_accounting_is_asked_about_the_cluster_that_the_user_has_chosen(fake, monkeypatch):
    monkeypatch.setenv("SLURM_CLUSTERS", "west")
    theirs = row(9, "theirs", "COMPLETED", "0:0", "gpu", "n1", "/w", 0, "00:01", "")
    fake("sacct", f"[[ $* != *--clusters=west* ]] || {{ {theirs}; }}")
    assert [record.name for record in CLIENT.history(JobId("9"))] == ["theirs"]
