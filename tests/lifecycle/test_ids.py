"""The forms of id that the schedulers' manuals list."""

import pytest

from hpcgen.errors import BadValue
from hpcgen.spec.ids import JobId
from hpcgen.spec.schedulers import DESCRIPTORS
from tests.support import refusal


@pytest.mark.parametrize(
    ("scheduler", "text", "parts"),
    [
        ("slurm", "12+1", ("12+1", "", None)),
        ("slurm", "west:12_[1-5,9%2]", ("12", "[1-5,9]", "west")),
        ("slurm", "12_[3%1]", ("12", "3", None)),
        ("slurm", "s5K1KKYAYG5D00", ("s5K1KKYAYG5D00", "", None)),
        ("lsf", "12[1-9:2]", ("12", "[1-9:2]", None)),
        ("lsf", "12[3]@west", ("12", "3", "west")),
    ],
)
def test_an_id_is_read(scheduler, text, parts):
    job = JobId.parse(text, DESCRIPTORS[scheduler], aliases=True)
    assert job == parts == JobId.parse(str(job), DESCRIPTORS[scheduler], aliases=True)


@pytest.mark.parametrize("text", ["12.batch", "12_[]", "12_[1-5:0]", "12_[1-", "east:12@west", "0@west", "12+"])
def test_other_text_is_no_id(text):
    with pytest.raises(BadValue, match="not a job id"):
        JobId.parse(text, DESCRIPTORS["lsf"], DESCRIPTORS["slurm"], aliases=True)


@pytest.mark.parametrize("scheduler", ["lsf", "slurm"])
def test_a_dependency_in_the_form_of_pbs_is_refused_elsewhere(scheduler):
    assert "12.batch" in refusal({"command": "x", "after": "12.batch"}, scheduler)


def test_a_dependency_takes_no_alias():
    # To sbatch, the +1 would be a delay in minutes.
    assert "not a job id" in refusal({"command": "x", "after": "12+1"})
