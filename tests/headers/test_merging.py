"""Several raw directives for one place in the header, and the ids of the jobs to wait for."""

import pytest

from hpcgen.errors import BadValue
from hpcgen.spec.descriptor import Descriptor
from hpcgen.spec.ids import JobId
from tests.support import header, refusal


def with_raw(scheduler, *directives, **keys):
    return {"command": "true", scheduler: {"directives": list(directives)}} | keys


@pytest.mark.parametrize(
    ("scheduler", "directives", "option", "lines"),
    [
        (
            "lsf",
            ["-R select[a]", "-R rusage[x=1]", "-R rusage[x=2]"],
            "-R",
            ['-R "select[a] rusage[x=2] span[hosts=1]"'],
        ),
        ("lsf", ["-R select[a]", "-R '1*{b}'"], "-R", ['-R "1*{b}"']),
        ("lsf", ["-f a", "-f b", "-f a"], "-f", ["-f a", "-f b", "-f a"]),
        ("lsf", ["-alloc_flags a", "-alloc_flags 'b a'"], "-alloc", ['-alloc_flags "a b"']),
        ("lsf", ["-oo a", "-o b", "-oo c"], "-o", ["-oo c"]),
        ("slurm", ["--gres=a:1", "--gres=b:1"], "--gres", ["--gres=b:1"]),
        ("slurm", ["--gres=a:1", "--gres=gpu:1", "--gres=b:1", "--gres=c:1"], "--gres", ["--gres=gpu:1,b:1,c:1"]),
        ("slurm", ["-n 4", "-n 8"], "--ntasks", ["--ntasks=8"]),
        ("slurm", ["--ntasks-per-node=1", "-n 4"], "--ntasks", ["--ntasks=4", "--ntasks-per-node=1"]),
    ],
)
def test_rivals_become_one(scheduler, directives, option, lines):
    assert [line for line in header(with_raw(scheduler, *directives), scheduler) if line.startswith(option)] == lines


@pytest.mark.parametrize(
    ("directives", "blamed"),
    [
        (["-R select[a", "-R select[b]"], "directives.0: the brackets"),
        (["-R '1*{a}'", "-R select[b]"], "directives.1: a requirement with braces"),
        (["-R rusage[a=1]", "-R rusage[b=1||c=1]", "-R select[d]"], "directives.1: an rusage"),
    ],
)
def test_the_directive_that_cannot_be_merged_is_named(directives, blamed):
    assert blamed in refusal(with_raw("lsf", *directives), "lsf")


class WithServer(Descriptor):
    id_form = r"[0-9]+\.[a-z.-]+"
    id_example = "7.srv"


@pytest.mark.parametrize(
    ("text", "parts"),
    [("07.srv", ("07.srv", "", None)), ("7.a.b[03]", ("7.a.b", "3", None)), ("west:7.srv_0", ("7.srv", "0", "west"))],
)
def test_an_id_has_its_schedulers_form(text, parts):
    job = JobId.parse(text, WithServer())
    assert job == parts == JobId.parse(str(job), WithServer())


@pytest.mark.parametrize("text", ["7", "7.srv:8.srv", "7.srv; true", "-7.srv"])
def test_other_text_is_no_id(text):
    with pytest.raises(BadValue, match="not a job id"):
        JobId.parse(text, WithServer())
