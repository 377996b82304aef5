"""How busy a farm keeps its slots, beside GNU parallel; and what its size costs, to render and to deal one member.

The status is 1 if a figure misses its target.
"""

import itertools
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpcgen

SLOTS, MEMBERS = 4, 200
FEW, MANY = 400, 100_000
LEAST_BUSY, MOST_GROWTH = 0.9, 1.2
JOB = {"gpus": SLOTS, "farm": True}
VARIABLES = {"PATH": os.environ["PATH"], "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(SLOTS)))}


def start(job, folder):
    Path(folder, "job.sh").write_text(hpcgen.render(JOB | job, "local"))
    return subprocess.Popen(["bash", "job.sh"], cwd=folder, env=VARIABLES, stderr=subprocess.DEVNULL)


def busy(begin):
    """The share of the slots' time in which members of one second run."""
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        assert begin(folder).wait() == 0
        return MEMBERS / SLOTS / (time.perf_counter() - started)


def with_parallel(folder):
    words = ["parallel", "--will-cite", f"-j{SLOTS}", "sleep 1 >{}.out", ":::", *map(str, range(MEMBERS))]
    return subprocess.Popen(words, cwd=folder)


def seconds_to_deal(size):
    """The median gap between one slot's members, over the first FEW of a sweep that lists every value."""
    with tempfile.TemporaryDirectory() as folder:
        command = f"echo $EPOCHREALTIME >>times; ((HPCGEN_INDEX < {FEW - 1})) || touch enough"
        farm = start({"sweep": {"n": list(range(size))}, "array": "%1", "command": command}, folder)
        while not Path(folder, "enough").exists():
            assert farm.poll() in (None, 0)
            time.sleep(0.1)
        farm.terminate()
        farm.wait()
        times = list(map(float, Path(folder, "times").read_text().split()))[:FEW]
    return statistics.median(later - earlier for earlier, later in itertools.pairwise(times))


def seconds_to_render(keys):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "job.yaml").write_text(f"gpus: 4\ncommand: ./train\n{keys}")
        started = time.perf_counter()
        words = [sys.executable, "-m", "hpcgen", "render", "job.yaml", "-p", "slurm"]
        subprocess.run(words, cwd=folder, capture_output=True, check=True)
        return time.perf_counter() - started


if __name__ == "__main__":
    if not shutil.which("parallel"):
        sys.exit("this needs GNU parallel")
    ours = busy(lambda folder: start({"array": f"1-{MEMBERS}", "command": "sleep 1"}, folder))
    theirs = busy(with_parallel)
    print(f"{MEMBERS} members of 1 s keep the slots {ours:.1%} busy (target: {LEAST_BUSY:.0%}); parallel: {theirs:.1%}")

    few, many = seconds_to_deal(FEW), seconds_to_deal(MANY)
    print(f"a member of {FEW} takes {few * 1000:.0f} ms; of {MANY:,}, {many / few:.2f} times (target: {MOST_GROWTH})")

    grid = "farm: true\nsweep: {" + ", ".join(f"{name}: {list(range(10))}" for name in "abcde") + "}"
    pairs = [(seconds_to_render("launcher: mpi"), seconds_to_render(grid)) for _ in range(15)]
    plain, farm = map(statistics.median, zip(*pairs, strict=True))
    print(f"a farm of {MANY:,} renders in {farm / plain:.2f} times a plain job's {plain * 1000:.0f} ms (target: 1.1)")
    sys.exit(ours < LEAST_BUSY or many / few > MOST_GROWTH or farm / plain > 1.1)
