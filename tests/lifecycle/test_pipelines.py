"""Jobs that wait for each other's files, and settings for one of them."""

import pytest

from tests.lifecycle.conftest import HELD
from tests.support import cli, refusal

RAN = "echo ran $HPCGEN_JOB_NAME ${HPCGEN_INDEX--} >>events"


def test_files_wait_for_each_other_in_any_order_and_way(user):
    files = [
        user.job("last.yaml", after={"ok": "mend.yaml", "any": "first.yaml"}, command=f"test -e mended && {RAN}"),
        user.job("never.yaml", after="first.yaml", command=RAN),
        user.job("mend.yaml", after={"failed": "first.yaml"}, command=f"sleep 1; touch mended; {RAN}"),
        user.job("first.yaml", command="exit 3"),
    ]
    ids = user.submit(*files).split()
    ended = [(record["name"], record["state"]) for id in ids for record in user.await_end(id)]
    assert ended == [("last", "done"), ("never", "cancelled"), ("mend", "done"), ("first", "failed")]
    assert user.events("ran") == [["last", "-"], ["mend", "-"]]


@pytest.mark.parametrize("array", ["0-2", "1,4-5"])
def test_each_element_waits_for_its_own(user, array):
    first = user.job("first.yaml", array=array, command="((HPCGEN_INDEX != 1)) && touch made.$HPCGEN_INDEX")
    second = user.job("second.yaml", array=array, after={"each": first}, command=f"rm made.$HPCGEN_INDEX; {RAN}")
    assert user.hpcgen("submit", first, second, "--wait").returncode == 1
    assert [index for _, index in user.events("ran")] == {"0-2": ["0", "2"], "1,4-5": ["4", "5"]}[array]


@pytest.mark.parametrize("scheduler", ["slurm", "lsf"])
def test_and_not_for_the_others(user_of, scheduler):
    user = user_of(scheduler)
    waits = "((HPCGEN_INDEX == 1)) || until [[ -e events ]]; do sleep 0.1; done"
    first = user.submit(user.job("first.yaml", array="1-2", command=waits))
    user.submit(user.job("second.yaml", array="1-2", after={"each": first}, command=RAN), "--wait")
    assert user.events("ran") == [["second", "1"], ["second", "2"]]


def test_pbs_without_job_history_goes_by_the_journal(user_of):
    user = user_of("pbs")
    user.cluster.configure(history=False)
    files = [
        # PBS takes the last one's status.
        user.job("first.yaml", array="0-1%1", setup=HELD, command="((HPCGEN_INDEX))"),
        user.job("all.yaml", after="first.yaml", command=RAN),
        user.job("each.yaml", array="0-1", after={"each": "first.yaml"}, command=RAN),
        user.job("mend.yaml", after={"failed": "first.yaml"}, command=RAN),
    ]
    (user.folder / "hold").touch()
    ids = user.submit(*files).split()
    (user.folder / "hold").unlink()
    for id in ids:
        user.await_end(id)
    assert user.events("ran") == [["each", "1"], ["mend", "-"]]


def test_a_setting_with_a_file_is_for_that_one_alone(lsf_user):
    files = [
        lsf_user.job(f"{name}.yaml", array="1-2", command="echo ran $HPCGEN_JOB_NAME $A >>events") for name in "ab"
    ]
    lsf_user.submit(*files, "--set", "env.A=x:y=z", "--set", "./b.yaml:env.A=own", "--set", "a.yaml:array=1", "--wait")
    assert lsf_user.events("ran") == [["a", "x:y=z"], ["b", "own"], ["b", "own"]]


@pytest.mark.parametrize(
    ("keys", "words", "expected"),
    [
        ({}, ["--chain", "--set", "array=2"], "--set a.yaml:array="),
        ({}, ["--set", "c.yaml:nodes=1"], "c.yaml is not among the jobs"),
        ({"after": "c.yaml"}, [], "c.yaml is not among the files"),
        ({"after": "b.yaml"}, [], "would wait for each other"),
        ({"after": "a.yaml"}, ["--set", "a.yaml:after=b.yaml"], "would wait for each other"),
        ({"after": {"each": "a.yaml"}}, [], "no elements to start one by one"),
        ({"after": {"each": "a.yaml"}, "array": "1-3"}, [], "has the elements 1-3, and a has 1-2"),
        ({"after": {"each": "a.yaml"}, "array": "1-2", "farm": True}, [], "a farm starts as one job"),
    ],
    ids=range(8),
)
def test_refused_before_any_is_submitted(lsf_user, keys, words, expected):
    files = lsf_user.job("a.yaml", array="1-2", command="true"), lsf_user.job("b.yaml", command="true", **keys)
    done = lsf_user.hpcgen("submit", *files, *words)
    assert (done.returncode, done.stdout, lsf_user.status()) == (1, "", [])
    assert expected in done.stderr


def test_a_file_is_relative_to_the_job_that_names_it(lsf_user):
    (lsf_user.folder / "jobs").mkdir()
    first = lsf_user.job("jobs/a.yaml", command="sleep 0.5; touch made")
    lsf_user.submit(first, lsf_user.job("jobs/b.yaml", after="a.yaml", command="rm made"), "--wait")


@pytest.mark.parametrize("keys", ["after: a.yaml", "snapshot: true"])
def test_render_refuses_what_only_submit_can_do_but_check_and_run_do_not(tmp_path, keys):
    (tmp_path / "b.yaml").write_text(f"command: echo ran\n{keys}")
    rendered, checked = (cli(command, "b.yaml", "-p", "slurm", cwd=tmp_path) for command in ("render", "check"))
    assert (rendered.returncode, rendered.stdout, checked.returncode) == (1, "", 0)
    assert "only `submit`" in rendered.stderr
    assert cli("run", "b.yaml", cwd=tmp_path).stdout == "ran\n"


def test_a_word_that_is_neither_an_id_nor_a_file():
    assert "after" in refusal({"command": "true", "after": "prepare"})


def test_vary_submits_a_job_for_each_combination_under_its_values(user):
    job = user.job(command="echo ran $HPCGEN_JOB_NAME $A$B >>events")
    ids = user.submit(job, "--vary", "env.A=1,2", "--vary", "env.B=x", "--wait").split()
    assert user.events("ran") == [["job-env.A=1-env.B=x", "1x"], ["job-env.A=2-env.B=x", "2x"]]
    names = [record["name"].replace("_", "=") for record in user.status(*ids)]  # PBS takes no =
    assert names == [name for name, _ in user.events("ran")]


@pytest.mark.parametrize("values", ["nodes=1,0", "env.A=" + ",".join(map(str, range(1001)))], ids=["bad", "many"])
def test_or_none(lsf_user, values):
    done = lsf_user.hpcgen("submit", lsf_user.job(command="true"), "--vary", values)
    assert (done.returncode, done.stdout, lsf_user.status()) == (1, "", [])
