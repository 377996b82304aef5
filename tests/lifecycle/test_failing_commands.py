"""Schedulers that hang, fail or forget, played by small scripts."""

import itertools
import json
from pathlib import Path

import pytest

from hpcgen.errors import HpcgenError
from hpcgen.lifecycle import sending, watching
from hpcgen.lifecycle.sending import submit
from hpcgen.lifecycle.watching import exit_status
from hpcgen.schedulers.commands import ask
from hpcgen.schedulers.slurm.client import CLIENT as SLURM
from hpcgen.spec.ids import JobId
from tests.labs.clusters import wait_until
from tests.lifecycle.answers import in_turn, queued
from tests.support import cli, planned

FORGETS = "echo 'slurm_load_jobs error: Invalid job id specified' >&2; exit 1"


def wait(id):
    return watching.wait(watching.Poller(SLURM), [JobId(id)])[JobId(id)]


def test_a_hung_command_is_stopped_with_its_children(fake):
    fake("squeue", "sleep 100 & echo $!; wait")
    answer = ask(["squeue"], seconds=1)
    status = Path(f"/proc/{int(answer.stdout)}/status")
    wait_until(lambda: not status.exists() or "zombie" in status.read_text(), 10)
    with pytest.raises(HpcgenError, match="squeue gave no answer in time"):
        answer.checked()


@pytest.mark.parametrize(
    "behaviour",
    [
        "sleep 100",
        "echo 'Have a nice day'",
        "kill -KILL $$",
        "echo 'sbatch: error: Batch job submission failed: Socket timed out on send/recv operation' >&2; exit 1",
    ],
)
def test_a_submission_of_unknown_outcome_is_not_tried_again(fake, monkeypatch, behaviour):
    monkeypatch.setattr(sending, "SUBMIT_SECONDS", 1)
    fake("sbatch", f"echo once >> calls; {behaviour}")
    with pytest.raises(HpcgenError, match="may or may not exist"):
        submit(planned({"command": "true"}).plan)
    assert Path("calls").read_text() == "once\n"
    assert len(list(Path().glob("job-*.sh"))) == 1


@pytest.mark.parametrize(
    ("behaviour", "cluster"),
    [
        ("echo 2026; echo Submitted batch job 12 on cluster b; echo 3 jobs left", "b"),
        ("echo 2026; echo '12;b'", "b"),
        ("echo Charged to lab; echo Submitted batch job 12 >&2", None),
        ("printf 'Quota \\xff\\nSubmitted batch job 12\\n'; sleep 100", None),
    ],
)
def test_the_id_is_found_among_a_sites_remarks(fake, monkeypatch, behaviour, cluster):
    monkeypatch.setattr(sending, "SUBMIT_SECONDS", 1)
    fake("sbatch", behaviour)
    assert submit(planned({"command": "true"}).plan)[:2] == (JobId("12", cluster=cluster), Path("job-12.sh"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["submit", "job.yaml", "-p", "lsf"], "cannot run bsub"),
        (["submit", "job.yaml", "-p", "local"], "`hpcgen run`"),
        (["submit", "job.yaml", "-p", "slurm", "--set", "output=job.yaml/log"], "cannot make the log's folder"),
        (["submit", "job.yaml", "-p", "slurm", "--dry-run"], "SBATCH_JOB_NAME is set here"),
        (["cancel", "0", "-p", "lsf"], "not a job id"),  # bkill 0 ends all of a user's jobs
        (["cancel", "12.0", "-p", "slurm"], "not a job id"),  # a step, which is not its whole job
        (["status", "1;2", "-p", "slurm"], "not a job id"),
    ],
)
def test_mistakes_are_named(tmp_path, words, message):
    (tmp_path / "job.yaml").write_text("command: 'true'")
    result = cli(*words, cwd=tmp_path, env={"PATH": str(tmp_path), "SBATCH_JOB_NAME": "other"})
    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["job.yaml"]


def test_waiting_outlasts_an_outage_a_requeue_and_forgotten_elements(fake, hurry):
    outage = "echo 'Unable to contact slurm controller' >&2; exit 1"
    first = f"{queued('9_0', 'FAILED', '768')}; {queued('9_1', 'PREEMPTED')}; {queued('9_2', 'RUNNING')}"
    last = f"echo Welcome; {queued('9_1', 'COMPLETED')}; {queued('9_2', 'FAILED', '0:9')}"
    fake("squeue", in_turn(first, outage, queued("9_1", "PENDING"), last))
    records = wait("9")
    assert [(record.id, record.status) for record in records] == [("9_0", 3), ("9_1", 0), ("9_2", 137)]
    assert (exit_status(records), records[0].output, records[0].error) == (3, "/home/me/job-0009.out", None)


def test_a_short_job_is_seen_to_end_before_it_is_forgotten(fake, hurry):
    both = f"{queued('8', 'RUNNING')}; {queued('9', 'FAILED', '256')}"
    fake("squeue", in_turn("echo Timeout >&2; exit 1", "exit 1", both, queued("8", "COMPLETED")))
    troubles = []
    found = watching.wait(watching.Poller(SLURM, troubles.append), [JobId("8"), JobId("9")])
    assert ([exit_status(records) for records in found.values()], len(troubles)) == ([0, 1], 1)


@pytest.mark.parametrize(("state", "status"), [("TIMEOUT", 124), ("CANCELLED", 1), ("NODE_FAIL", 1), ("COMPLETED", 0)])
def test_only_success_has_the_status_0(fake, hurry, state, status):
    fake("squeue", queued("9", state))
    assert exit_status(wait("9")) == status


def test_waiting_ends_at_a_lasting_outage(fake, hurry, monkeypatch):
    monkeypatch.setattr(watching, "PATIENCE", 0.1)
    fake("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    with pytest.raises(HpcgenError, match="Unable to contact"):
        wait("9")


def test_a_day_of_waiting_asks_twice_a_minute():
    moments = itertools.takewhile(lambda moment: moment < 86400, itertools.accumulate(watching.pauses()))
    assert 2880 <= len(list(moments)) < 2900


def test_a_name_cannot_steer_the_terminal(fake):
    fake("squeue", queued("9", "RUNNING", name="a\x1b[2Jb"))
    assert "a?[2Jb" in cli("status", "9", "-p", "slurm").stdout


def test_without_accounting_a_wait_ends_when_the_job_stays_forgotten(fake, hurry):
    fake("squeue", FORGETS)
    with pytest.raises(HpcgenError, match="forgotten how"):
        wait("9")


@pytest.mark.parametrize("rest", ["9_1", "9_[1-2%1]"])
def test_an_element_that_is_left_out_of_some_answers_is_waited_for(fake, hurry, rest):
    first = queued("9_0", "COMPLETED")
    answers = [f"{first}; {queued(rest, 'PENDING')}", first, FORGETS, FORGETS, first, queued("9_1", "FAILED", "3:0")]
    fake("squeue", in_turn(*answers))
    assert [(record.id, record.status) for record in wait("9")] == [("9_0", 0), ("9_1", 3)]


@pytest.mark.parametrize(
    ("profile", "refusal"),
    [
        ("slurm", "scancel: error: Kill job error on job id 9: Job/step already completing or completed"),
        ("lsf", "Job <9>: Job has already finished"),
    ],
)
def test_a_job_that_ends_as_it_is_cancelled_is_no_error(fake, profile, refusal):
    fake("squeue", queued("9", "RUNNING"))
    fake("bjobs", """echo '{"COMMAND":"bjobs","RECORDS":[{"JOBID":"9","STAT":"RUN"}]}'""")
    for command in ("scancel", "bkill"):
        fake(command, f"echo '{refusal}' >&2; touch asked; exit 255")
    assert (cli("cancel", "9", "-p", profile).returncode, Path("asked").exists()) == (0, True)


def test_a_refused_cancellation_is_passed_on(fake):
    fake("squeue", f"[[ -z $SQUEUE_STATES ]] && {{ {queued('9', 'RUNNING')}; }}")
    fake("scancel", "echo 'scancel: error: Kill job error on job id 9: Access/permission denied' >&2")
    result = cli("cancel", "9", "-p", "slurm", env={"SQUEUE_STATES": "PD"})
    assert (result.returncode, "Access/permission denied" in result.stderr) == (1, True)


@pytest.mark.parametrize("name", ["TERM", "HUP", "INT", "QUIT", "USR1", "KILL"])
def test_a_submit_that_a_signal_ends_names_the_jobs_that_exist(fake, name):
    Path("job.yaml").write_text("command: 'true'")
    second = f"kill -{name} $PPID; sleep 0.2; echo Submitted batch job 12"
    fake("sbatch", in_turn("echo Submitted batch job 11", second, "echo Submitted batch job 13"))
    result = cli("submit", *["job.yaml"] * 3, "-p", "slurm")
    assert (bool(result.returncode), result.stdout, Path("calls").read_text()) == (True, "", "\n\n")
    assert ("as job 11" if name == "KILL" else "exist: 11 (job.yaml), 12 (job.yaml)") in result.stderr


def test_the_kept_script_replaces_no_file(fake):
    fake("sbatch", "echo Submitted batch job 12")
    Path("job-12.sh").write_text("mine")
    assert "#SBATCH" in submit(planned({"command": "true"}).plan).script.read_text()
    assert Path("job-12.sh").read_text() == "mine"


def test_an_id_keeps_its_cluster(fake):
    fake("sbatch", "cat >>scripts; echo Submitted batch job 9 on cluster west_1")
    theirs, ours = queued("9", "FAILED", "768"), queued("9", "COMPLETED")
    fake("squeue", f"if [[ $* == *--clusters=west_1* ]]; then echo CLUSTER: west_1; {theirs}; else {ours}; fi")
    Path("far.yaml").write_text("{command: x, slurm: {directives: [--clusters=west_1]}}")
    Path("near.yaml").write_text("command: x")
    result = cli("submit", "far.yaml", "far.yaml", "--chain", "-p", "slurm")
    assert (result.stdout, "--dependency=afterok:9\n" in Path("scripts").read_text()) == ("west_1:9\n" * 2, True)
    assert cli("submit", "far.yaml", "--wait", "--set", "after=west_1:9", "-p", "slurm").returncode == 3
    records = json.loads(cli("status", "9", "west_1:9", "--json", "-p", "slurm").stdout)
    assert {record["id"]: record["status"] for record in records} == {"9": 0, "west_1:9": 3}
    assert "different clusters" in cli("submit", "far.yaml", "near.yaml", "--chain", "-p", "slurm").stderr

    fake("squeue", queued("9_4", "RUNNING"))
    fake("scancel", 'echo "$*" >cancelled')
    assert cli("cancel", "west_1:9_4", "-p", "slurm").returncode == 0
    assert Path("cancelled").read_text() == "--clusters=west_1 9_4\n"
