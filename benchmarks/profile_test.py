"""`profile test` on the example site's Slurm cluster with 200 sample jobs, beside one `render`."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 9
JOBS = 200
TARGET = 5
SITE = Path(__file__).parent.parent / "examples" / "site"


def fill(folder):
    shutil.rmtree(folder)
    folder.mkdir()
    for number in range(JOBS):
        keys = f"nodes: {number % 4 + 1}\ngpus_per_node: {number % 3 + 1}\nwalltime: {10 + 7 * number}m"
        (folder / f"job{number}.yaml").write_text(f"account: proj{number}\n{keys}\nlauncher: mpi\ncommand: ./solver\n")


def seconds(folder, *words):
    # An installed package has its bytecode.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    command = [sys.executable, "-m", "hpcgen", *words, "--profile", "maple"]
    start = time.perf_counter()
    subprocess.run(command, env=env, cwd=folder, capture_output=True, check=True)
    return time.perf_counter() - start


def main():
    commands = [("render", "profiles/tests/job1.yaml"), ("profile", "test"), ("profile", "test", "--whole")]
    with tempfile.TemporaryDirectory() as root:
        site = shutil.copytree(SITE, Path(root, "site"))
        fill(site / "profiles" / "tests")
        seconds(site, "profile", "test", "--whole", "--update")
        rounds = [[seconds(site, *words) for words in commands] for _ in range(RUNS)]
    one, headers, whole = map(statistics.median, zip(*rounds, strict=True))
    print(f"median of {RUNS} runs each, in turn")
    print(f"  one render:                {one * 1000:6.0f} ms")
    print(f"  {JOBS} sample jobs:           {headers * 1000:6.0f} ms  ({headers / one:.2f}x; target {TARGET}x)")
    print(f"  {JOBS} sample jobs, --whole:  {whole * 1000:6.0f} ms  ({whole / one:.2f}x)")
    return headers > TARGET * one


if __name__ == "__main__":
    sys.exit(main())
