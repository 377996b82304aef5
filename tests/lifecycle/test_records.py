"""What `submit` keeps of a job, which is a stored format."""

import json
import os
import shutil
from pathlib import Path

import pytest

STORED = Path(__file__).with_name("stored")


def records(user):
    return sorted(user.folder.glob(".hpcgen/jobs-*/*"))


@pytest.mark.long
def test_twenty_submits_at_once_lose_none(lsf_user):
    job = lsf_user.job(command="true")
    running = [lsf_user.start("submit", job, "--set", f"name=n{number}") for number in range(20)]
    names = {process.communicate(timeout=180)[0].strip(): f"n{number}" for number, process in enumerate(running)}
    assert {path.stem: json.loads(path.read_text())["name"] for path in records(lsf_user)} == names
    assert len(names) == 20


def test_it_is_the_owners_alone_and_no_business_of_gits(lsf_user):
    lsf_user.cluster.command("git", "init")
    lsf_user.submit(lsf_user.job(command="true"), "--set", "env.TOKEN=secret", "--wait")
    [path] = records(lsf_user)
    assert (path.stat().st_mode & 0o777, path.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert ".hpcgen" not in lsf_user.cluster.command("git", "status", "--short").stdout


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda text: text[:200], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: text.replace('"indices": "1-2"', '"indices": "x"'), "is damaged"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "from a newer hpcgen"),
    ],
    ids=["cut", "empty", "list", "indices", "newer"],
)
def test_one_that_cannot_be_read_is_named_and_stops_no_other_job(lsf_user, change, expected):
    sound, id = (lsf_user.submit(lsf_user.job(array="1-2", command="true"), "--wait") for _ in range(2))
    path = records(lsf_user)[-1]
    path.write_text(change(path.read_text()))
    for words in (["resubmit", id], ["logs"]):
        done = lsf_user.hpcgen(*words)
        assert (done.returncode, done.stdout, expected in done.stderr, path.name in done.stderr) == (1, "", True, True)
    assert lsf_user.hpcgen("resubmit", sound).returncode == 0
    assert [each["state"] for each in lsf_user.status(id)] == ["done"] * 2


def test_nor_does_one_that_a_third_job_has_waited_for(lsf_user):
    files = lsf_user.job("a.yaml", command="true"), lsf_user.job("b.yaml", command="true", after="a.yaml")
    lsf_user.submit(*files, "--wait")
    records(lsf_user)[0].write_text("")
    failed = lsf_user.hpcgen("submit", lsf_user.job(command="test -e mended"), "--wait").stdout.strip()
    (lsf_user.folder / "mended").touch()
    done = lsf_user.hpcgen("resubmit", failed, "--failed", "--wait")
    assert (done.returncode, len(done.stdout.split()), "is damaged" in done.stderr) == (0, 1, True)


def test_an_id_that_comes_round_again_loses_no_record(lsf_user):
    job = lsf_user.job(command="true")
    id = int(lsf_user.submit(job))
    records(lsf_user)[0].with_name(f"{id + 1}.json").write_text("older")
    lsf_user.submit(job)
    assert [path.read_text()[:5] for path in records(lsf_user)].count("older") == 1


def test_version_1_still_opens(lsf_user):
    """A sweep of which one element has failed, and the job behind it."""
    shutil.copytree(STORED / "version-1", folder := lsf_user.folder / ".hpcgen")
    (folder / "jobs").rename(folder / f"jobs-{os.getuid()}")
    assert [(each["values"], each["state"]) for each in lsf_user.status("7001")] == [
        ({"lr": "0.1"}, "done"),
        ({"lr": "0.2"}, "failed"),
    ]
    assert lsf_user.hpcgen("resubmit", "7001", "--failed", "--wait").returncode == 0
    assert lsf_user.events("ran") == [["0.2", "base", "set", "word"], ["report"]]
