"""The logs of a job that the scheduler cannot tell of."""

from pathlib import Path

import pytest

from hpcgen.lifecycle.search import find_logs
from hpcgen.schedulers import optional_part, scheduler_named
from hpcgen.schedulers.client import Record
from hpcgen.spec.ids import JobId
from tests.support import cli, render

OTHERS = """exp-2024-77.out exp_2024_77.out exp-2024.77.err exp-2024-77_1.out exp-2024-final.log 2024-01-05.log
    a-12024.out a-20245.out a-5_2024.out a-2024.txt 2024b.out"""


def found(files, job, records=(), scheduler="slurm"):
    for name in files:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    return list(find_logs(scheduler_named(scheduler), optional_part(scheduler, "client").CLIENT, job, records))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", ["a-5-2024.out", "a_2024.err", "logs/a-2024_3.out", "job002024.log", "2024-r50.out"])
def test_only_the_id_in_a_name_counts(name):
    assert found([name, *OTHERS.split()], JobId("2024")) == [name]


def test_elements_come_in_order_and_can_be_chosen():
    files = ["a-9_2.out", "a-9_2.err", "a-9_3.out", "a-9_10.out"]
    assert found(files, JobId("9")) == files
    assert found(files, JobId("9", "[3-10]")) == files[2:]


def test_accounting_tells_a_name_from_an_index():
    files = ["exp_2024_77.out"]
    assert found(files, JobId("77"), [Record("77", "exp_2024", "done")]) == files
    assert found(files, JobId("2024"), [Record("2024_77", "exp", "done")]) == files
    assert found(["exp-2024_77.out"], JobId("2024"), [Record("2024", "exp", "done")]) == []


@pytest.mark.parametrize("scheduler", ["slurm", "lsf"])
def test_the_kept_script_tells_where_the_logs_are(scheduler):
    job = {"name": "a", "command": "x", "output": "all.txt", "error": "deep/er/%x-%j-errors.log"}
    Path("a-9.sh").write_text(render(job, scheduler))
    files = ["all.txt", "deep/er/a-9-errors.log"]
    assert found([*files, "deep/er/a-9-10-errors.log"], JobId("9"), scheduler=scheduler) == files


def test_a_log_is_shown_while_the_scheduler_is_down(fake):
    fake("squeue", "echo 'Unable to contact slurm controller' >&2; exit 1")
    Path("a-9.out").write_text("words\n")
    shown, followed, unknown = (cli("logs", *words, "-p", "slurm") for words in (["9"], ["9", "-f"], ["8"]))
    assert [result.returncode for result in (shown, followed, unknown)] == [0, 1, 1]
    assert (shown.stdout, followed.stdout, unknown.stdout) == (*["==> a-9.out <==\nwords\n"] * 2, "")
    assert all("Unable to contact" in result.stderr for result in (shown, followed, unknown))


@pytest.mark.parametrize(
    ("pattern", "own", "others"),
    [
        ("%x.o%j", "a.o9", "a.o19"),
        ("o.%4j", "o.0009", "o.0090"),
        ("b/c/d/%x-%j.txt", "b/c/d/a-9.txt", "b/c/d/a-91.txt"),
        ("%x-%A-%a.out", "a-9-3.out", "a-8-9.txt"),
    ],
)
def test_the_kept_script_names_the_log_in_any_form(fake, pattern, own, others):
    fake("squeue", "exit 1")
    Path(own).parent.mkdir(parents=True, exist_ok=True)
    Path(own).with_name("a-9.sh").write_text(f"#!/bin/bash\n#SBATCH --output={pattern}\n")
    Path(own).write_text("own\n")
    Path(others).write_text("another's\n")
    assert cli("logs", "9", "-p", "slurm").stdout == f"==> {own} <==\nown\n"
