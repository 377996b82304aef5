"""`hpcgen resubmit`."""

import pytest

from tests.labs.clusters import wait_until
from tests.lifecycle.conftest import HELD

RAN = "echo ran $HPCGEN_JOB_NAME ${HPCGEN_INDEX--} >>events"
# It fails while there is a file for it.
FRAIL = f"{RAN}; test ! -e broken.${{HPCGEN_INDEX-}}"


def submit_broken(user, files, *broken):
    """Runs the jobs until each has ended, and then mends what was broken."""
    paths = [user.folder / f"broken.{index}" for index in broken]
    for path in paths:
        path.touch()
    done = user.hpcgen("submit", *files, "--wait")
    assert done.returncode == 1, done.stderr
    for path in [*paths, user.folder / "events"]:
        path.unlink()
    return done.stdout.split()


def resubmit(user, *words):
    done = user.hpcgen("resubmit", *words, "--wait")
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def ran(user):
    return [" ".join(words) for words in user.events("ran")]


def test_a_plain_job_comes_back_as_it_was_whatever_has_become_of_its_files(user):
    user.job("base.yaml", env={"A": "base"})
    job = user.job(base="base.yaml", command='echo ran $A $B $C "$1" >>events')
    first = user.submit(job, "--set", "env.B=set", "--wait", "--", "word")
    user.job("base.yaml", env={"A": "edited"})
    (user.folder / job).unlink()
    [second] = resubmit(user, first, "--set", "env.C=new")
    assert (ran(user), second != first) == (["base set new word", "base set word"], True)
    assert [user.status(id)[0]["id"] for id in (first, second)] == [first, second]


@pytest.mark.parametrize(
    "keys",
    [{"array": "0-3%2"}, {"array": "1,3,5-6"}, {"sweep": {"a": [1, 2], "b": [3, 4]}}, {"array": "0-3", "farm": True}],
    ids=["from 0", "with gaps", "sweep", "farm"],
)
def test_only_what_has_failed_runs_again_with_the_jobs_behind_it(user, keys):
    files = [
        user.job("a.yaml", command=FRAIL, **keys),
        user.job("b.yaml", command=RAN, after="a.yaml"),
        user.job("c.yaml", command=RAN, after="b.yaml", array="0-1"),
    ]
    first, *_ = submit_broken(user, files, 1, 3)
    assert len(resubmit(user, first, "--failed")) == 3
    assert ran(user) == ["a 1", "a 3", "b -", "c 0", "c 1"]
    again = user.hpcgen("resubmit", first, "--failed")
    assert (again.returncode, again.stdout, "nothing is submitted" in again.stderr) == (0, "", True)


def test_an_element_keeps_its_values_and_on_lsf_its_number(lsf_user):
    job = lsf_user.job(sweep={"v": ["a", "b", "c"]}, command=f"echo value $v $LSB_JOBINDEX >>events; {FRAIL}")
    arrays = [job, lsf_user.job("array.yaml", array="0-2", command=f"echo value - $LSB_JOBINDEX >>events; {FRAIL}")]
    for id in submit_broken(lsf_user, arrays, 2):
        [again] = resubmit(lsf_user, id, "--failed")
        assert [(each["id"], each["index"]) for each in lsf_user.status(again)] == [(f"{again}_3", 2)]
    assert lsf_user.events("value") == [["-", "3"], ["c", "3"]]


def test_a_pack_is_repeated_whole(lsf_user):
    job = lsf_user.job(sweep={"v": [0, 1, 2, 3]}, pack=2, command="echo ran $v >>events; test ! -e broken.$v")
    resubmit(lsf_user, *submit_broken(lsf_user, [job], 3), "--failed")
    assert ran(lsf_user) == ["2", "3"]


def test_of_a_job_that_follows_each_element_only_the_lost_ones_run(user):
    files = [
        user.job("a.yaml", array="0-2", command=FRAIL),
        user.job("b.yaml", array="0-2", command=RAN, after={"each": "a.yaml"}),
        user.job("c.yaml", command=RAN, after="b.yaml"),
    ]
    resubmit(user, submit_broken(user, files, 1)[0], "--failed")
    assert ran(user) == ["a 1", "b 1", "c -"]


@pytest.mark.parametrize("scheduler", ["slurm", "lsf", "pbs"])
def test_also_when_the_scheduler_has_forgotten_them(user_of, scheduler):
    user = user_of(scheduler)
    files = [
        user.job("a.yaml", array="0-2", setup=HELD, command=FRAIL),
        user.job("b.yaml", command=RAN, after="a.yaml"),
    ]
    first, _ = submit_broken(user, files, 1)
    if scheduler == "slurm":
        user.cluster.program("sacct", "#!/bin/sh\necho 'Slurm accounting storage is disabled' >&2; exit 1")
        user.cluster.forget()
        wait_until(lambda: user.cluster.command("squeue", "-t", "all", "-h", "-j", first).stdout == "")
    elif scheduler == "lsf":
        user.cluster.configure(forget_finished=True)
        user.cluster.program("bhist", "#!/bin/sh\necho 'No matching job found' >&2; exit 255")
    else:
        user.cluster.configure(history=False)
    states = [(each["index"], each["state"], each["status"]) for each in user.status(first)]
    assert states == [(0, "done", 0), (1, "failed", 1), (2, "done", 0)]
    (user.folder / "hold").touch()
    assert user.hpcgen("resubmit", first, "--failed").returncode == 0
    (user.folder / "hold").unlink()
    user.await_events("ran", 2)
    assert ran(user) == ["a 1", "b -"]


def test_a_second_failure_is_mended_from_either_id(lsf_user):
    files = [lsf_user.job("a.yaml", array="1-3", command=FRAIL), lsf_user.job("b.yaml", command=RAN, after="a.yaml")]
    first, _ = submit_broken(lsf_user, files, 1, 2)
    (lsf_user.folder / "broken.2").touch()
    assert lsf_user.hpcgen("resubmit", first, "--failed", "--wait").returncode == 1
    (lsf_user.folder / "broken.2").unlink()
    resubmit(lsf_user, first, "--failed")
    assert ran(lsf_user) == ["a 1", "a 2", "a 2", "b -"]


def test_a_job_that_needs_two_waits_until_both_are_mended(lsf_user):
    files = [lsf_user.job(f"{name}.yaml", command=FRAIL) for name in "ab"]
    a, b, c = submit_broken(lsf_user, [*files, lsf_user.job("c.yaml", command=RAN, after=files)], "")
    refused = lsf_user.hpcgen("resubmit", c)
    assert (refused.returncode, f"hpcgen resubmit {a} --failed" in refused.stderr) == (1, True)
    assert len(resubmit(lsf_user, a, "--failed")) == 1
    resubmit(lsf_user, b, "--failed")
    assert ran(lsf_user) == ["a -", "b -", "c -"]


def test_what_has_run_behind_it_is_not_repeated(lsf_user):
    files = [lsf_user.job("a.yaml", command=FRAIL), lsf_user.job("b.yaml", command=RAN, after={"any": "a.yaml"})]
    resubmit(lsf_user, submit_broken(lsf_user, files, "")[0], "--failed")
    assert ran(lsf_user) == ["a -"]


def test_a_cancelled_array_has_failed_in_what_it_has_not_finished(user):
    id = user.submit(user.job(array="0-3%1", command=f"{RAN}; ((HPCGEN_INDEX != 1)) || [[ -e go ]] || sleep 100"))
    user.await_events("ran", 2)
    assert "has not ended" in user.hpcgen("resubmit", id, "--failed").stderr
    user.hpcgen("cancel", id)
    user.await_end(id)
    (user.folder / "go").touch()
    resubmit(user, id, "--failed")
    assert ran(user) == ["job 0", "job 1", "job 1", "job 2", "job 3"]


@pytest.mark.parametrize(
    ("words", "expected"),
    [(["999"], "no record of job 999"), (["ID_1"], "add --failed"), (["ID", "--set", "array=1"], "another job")],
)
def test_refused(lsf_user, words, expected):
    id = lsf_user.submit(lsf_user.job(array="1-2", command="true"))
    done = lsf_user.hpcgen("resubmit", *(word.replace("ID", id) for word in words))
    assert (done.returncode, done.stdout, expected in done.stderr) == (1, "", True)
