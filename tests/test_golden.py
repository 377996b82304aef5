"""Each example's whole script. Rewrite the files with `pytest tests/test_golden.py --update-golden`."""

from pathlib import Path

import pytest

from tests.support import EXAMPLES, render

CASES = {
    f"{path.stem}-{profile}": (path.read_bytes(), profile)
    for path in sorted(EXAMPLES.glob("*.yaml"))
    for profile in ("lsf", "slurm", "pbs")
}
MOST_LINES = {"one-gpu": 85, "mpi": 255, "torchrun": 335, "farm": 550, "shares": 550, "staging": 690}


@pytest.mark.parametrize("case", CASES)
def test_text(golden, case):
    golden(f"examples/{case}.sh", render(*CASES[case]))


@pytest.mark.parametrize("case", CASES)
def test_length(case):
    lines = render(*CASES[case]).splitlines()
    # On PBS, the script must itself carry variables, signals and output between the hosts.
    carries = 80 * any(line.startswith("hpcgen_on_hosts()") for line in lines)
    assert len(lines) <= MOST_LINES.get(case.rpartition("-")[0], 405) + carries
    assert lines.index("}") < 50, "the job's own lines end on the first screen"


def test_no_golden_file_is_left_over():
    assert {path.stem for path in (Path(__file__).parent / "golden/examples").iterdir()} == set(CASES)
