"""What `status` and `logs` know of a job that `submit` has recorded."""

import datetime
import json
import shutil
import sys
import time

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed


def test_an_element_has_its_index_values_and_times(user):
    before = time.time()
    id = user.submit(user.job(sweep={"lr": ["1e-3", "a b"]}, command="sleep 1"), "--wait")
    records = user.status(id)
    assert [(each["index"], each["values"], each["restarts"]) for each in records] == [
        (0, {"lr": "1e-3"}, 0),
        (1, {"lr": "a b"}, 0),
    ]
    for each in records:
        assert before - 1 <= datetime.datetime.fromisoformat(each["started"]).timestamp() <= time.time()
        assert 1 <= each["elapsed"] <= time.time() - before + 1
    assert user.hpcgen("status", id).stdout.endswith("lr='a b'\n")


def test_an_element_that_pbs_has_forgotten_keeps_its_success(user_of):
    """OpenPBS printed this of one that had finished when its array was deleted."""
    user = user_of("pbs")
    id = user.submit(user.job(array="0-1", command="true"), "--wait")
    row = {"Job_Name": "job", "job_state": "F", "substate": 91, "comment": "Subjob finished", "Exit_status": 1}
    listing = json.dumps({"Jobs": {id.replace("[]", "[0]"): row}})
    user.cluster.program("qstat", f"#!/bin/sh\necho '{listing}'")
    assert [(each["state"], each["status"]) for each in user.status(f"{id}_0")] == [("done", 0)]


def test_peak_memory_is_in_bytes(lsf_user):
    assert lsf_user.status(lsf_user.submit(lsf_user.job(command="true"), "--wait"))[0]["peak_memory"] == 12 << 20


def test_on_slurm_it_comes_from_accounting(slurm_user):
    slurm_user.cluster.need_accounting()
    command = [sys.executable, "-c", "import time; held = b'x' * (200 << 20); time.sleep(4)"]
    job = slurm_user.job(command=command, slurm={"directives": ["--acctg-freq=task=1"]})
    id = slurm_user.submit(job, "--wait")
    assert 200 << 20 < wait_until(lambda: slurm_user.status(id)[0]["peak_memory"]) < 300 << 20


def test_a_farms_members_are_listed_as_elements_and_have_logs(user):
    command = "echo member $v; echo up $v >>events; case $v in a) exit 3 ;; c) sleep 100 ;; esac"
    id = user.submit(user.job(sweep={"v": [*"abcde"]}, array="%1", farm=True, command=command))
    user.await_events("up", 3)
    assert [(each["id"].removeprefix(id), each["state"], each["status"]) for each in user.status(id)] == [
        ("", "running", None),
        ("_0", "failed", 3),
        ("_1", "done", 0),
        ("_2", "running", None),
        ("_[3-4]", "pending", None),
    ]
    assert printed(user.hpcgen("logs", f"{id}_1").stdout, "member") == [["b"]]
    assert user.status(f"{id}_2")[0]["values"] == {"v": "c"}


@pytest.mark.parametrize(
    ("scheduler", "commands"), [("slurm", "squeue sacct scontrol"), ("lsf", "bjobs bhist"), ("pbs", "qstat qselect")]
)
def test_ten_thousand_elements_cost_no_more_calls_than_one_job(user_of, scheduler, commands):
    user = user_of(scheduler)
    if scheduler == "lsf":
        user.cluster.configure(max_array_index=10000)
    blocker = user.submit(user.job(command="echo up 1 >>events; sleep 200"))
    user.await_events("up", 1)  # its own calls are over
    ids = [
        user.submit(user.job(command="true", after=blocker, **keys), "--force") for keys in ({}, {"array": "1-10000"})
    ]
    for name in commands.split():
        real = shutil.which(name, path=user.cluster.env["PATH"])
        user.cluster.program(name, f'#!/bin/sh\necho call {name} >>{user.folder}/events\nexec {real} "$@"')
    assert len(user.status(ids[0])) == 1
    calls = user.events("call")
    assert {each["state"] for each in user.status(ids[1])} == {"pending"}
    assert user.events("call") == sorted(calls * 2)
    if scheduler == "slurm":  # or the elements would count against the shared lab's MaxJobCount
        user.hpcgen("cancel", *ids, blocker)
        user.cluster.forget()


def test_logs_takes_the_latest_job_or_the_latest_of_a_name(user):
    assert "no job has been submitted from this folder" in user.hpcgen("logs").stderr
    for name, word in (("train", "first"), ("train", "second"), ("report", "third")):
        user.submit(user.job(name=name, command=f"echo said {word}"), "--wait")
    assert [printed(user.hpcgen("logs", *words).stdout, "said") for words in ([], ["train"])] == [
        [["third"]],
        [["second"]],
    ]
    assert user.hpcgen("logs", "other").returncode == 1


@pytest.mark.parametrize(
    "keys", [{}, {"array": "1-1", "output": "logs/", "workdir": "/"}, {"array": "1-1", "farm": {"gpus": 2}}]
)
def test_each_rank_has_a_log_of_its_own(user, keys):
    job = {"nodes": 2, "gpus_per_node": 1, "launcher": user.cluster.own_launcher, "rank_logs": True} | keys
    id = user.submit(user.job(command="echo said out $HPCGEN_RANK; echo said error $HPCGEN_RANK >&2", **job), "--wait")
    assert printed(user.hpcgen("logs", id, "--rank", "1").stdout, "said") == [["error", "1"], ["out", "1"]]
    assert printed(user.hpcgen("logs", id).stdout, "said") == []
    assert "no log of rank 2" in user.hpcgen("logs", id, "--rank", "2").stderr
