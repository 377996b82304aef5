"""The commands of docs/experiment.md, with real PyTorch."""

import re
import shutil
import subprocess

import pytest

from tests.labs.clusters import wait_until
from tests.lifecycle.conftest import GIT_IDENTITY
from tests.lifecycle.test_checkpoints import hurry, warn
from tests.support import EXAMPLES, HPCGEN
from tests.test_docs import DOCS, samples
from tests.training.jobs import need_launcher

PAGE = DOCS / "experiment.md"


def test_the_page_shows_the_files():
    assert samples(PAGE, "yaml") == [(EXAMPLES / f"experiment/{name}.yaml").read_text() for name in ("common", "train")]


@pytest.mark.long
@pytest.mark.parametrize("scheduler", ["slurm", "lsf"])
def test_one_resubmit_finishes_it_with_the_old_code(user_of, scheduler):
    need_launcher()
    user = user_of(scheduler)
    shutil.copytree(EXAMPLES / "experiment", user.folder / "examples/experiment")
    user.cluster.program("hpcgen", f'#!/bin/sh\nexec {" ".join(HPCGEN)} "$@"\n')
    user.cluster.program("nvidia-smi", "#!/bin/sh\nfor n in 0 1 2 3; do echo $n, GPU-$n, 0, 4; done\n")
    work, shown = user.folder / "my-experiment", user.folder / "shown"
    with shown.open("w") as file:
        words, env = ["bash", "-eo", "pipefail", "-c", "".join(samples(PAGE, "sh"))], user.cluster.env | GIT_IDENTITY
        reader = subprocess.Popen(words, cwd=user.folder, env=env, stdout=file, stderr=file)
    try:
        wait_until(lambda: (work / "results/model.pt").exists() or reader.poll() is not None, 240)
        [log] = work.glob("logs/train-*.out")
        warn(user, train := log.stem.partition("-")[2])
        wait_until(lambda: scheduler == "lsf" or not hurry(user, train), 240)
        assert reader.wait(240) == 0
    finally:
        reader.kill()
        print(text := shown.read_text())

    assert "shard 2 is locked" in text
    assert sorted(path.stem.rpartition("_")[2] for path in work.glob("logs/prepare-*.out")) == [*"12234"]
    starts = sorted(map(int, re.findall(r"rank \d of 2 starts at step (\d+)", text)))
    assert (starts[:2], len(starts), 10 <= starts[2] == starts[3] < 150) == ([0, 0], 4, True)
    errors = dict(re.findall(r"^noise (\S+): error (\S+) after 150 steps$", text, re.MULTILINE))
    assert (sorted(errors), float(errors["0"]) < 0.5 < float(errors["0.5"])) == (["0", "0.1", "0.5"], True)
    assert text.count("it was never used") == 4
