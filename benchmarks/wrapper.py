"""What a rendered script adds to a rank, before and after its program, with 8 ranks on a node of 256 CPUs and 8 GPUs.

Run it from the repository's root: python -m benchmarks.wrapper

The script runs as far as its launcher, a stand-in that records how it was to start a rank. That command is then timed,
with `date` as its program, which so tells when it has started. sysfs is a made-up tree; nvidia-smi, taskset and
numactl are shell scripts that do nothing, since this machine lacks those GPUs and CPUs. The bare program's time is
taken off, and so is that of calling nvidia-smi under its time limit. The status is 1 if the start misses the target.
"""

import argparse
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import venv
from collections.abc import Mapping, Sequence
from pathlib import Path

import hpcgen
from tests.topology.hosts import Host, write

RANKS = 8
NODE = Host(nodes=8, cores=16, threads=2, sockets=2, gpus=(3, 3, 1, 1, 7, 7, 5, 5))
PROGRAM = [shutil.which("date") or "date", "+%s.%N"]
TARGET = 1.0

_RECORDER = """#!/bin/bash
while [[ $1 != bash ]]; do shift; done
printf '%s\\0' "$@" >"$RECORD/words"
env -0 >"$RECORD/variables"
"""
_PART_OF_THE_NODE = re.compile(r"/(bin|dev|etc|lib\w*|proc|run|sys|usr|var/run)(/|$)")


class Rank:
    """The command with which the launcher would start a rank."""

    def __init__(self, folder: Path, cpus_per_task: int) -> None:
        self.node, self.shared = NODE.build(folder / "node"), folder / "shared"
        self.shared.mkdir()
        write(self.node / "bin/mpirun", _RECORDER, executable=True)
        job = {"gpus_per_node": RANKS, "cpus_per_task": cpus_per_task, "launcher": "openmpi", "command": PROGRAM}
        (self.shared / "job.sh").write_text(hpcgen.render(job, profile="slurm"))
        variables = {
            "PATH": f"{self.node}/bin:/usr/bin:/bin",
            "HOME": str(self.shared),
            "LANG": os.environ.get("LANG", "C"),
            "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(RANKS))),
            "RECORD": str(folder),
            "hpcgen_root": str(self.node),
        }
        subprocess.run(["bash", "job.sh"], cwd=self.shared, env=variables, check=True)
        self.words = (folder / "words").read_text().split("\0")[:-1]
        self._variables = dict(entry.split("=", 1) for entry in (folder / "variables").read_text().split("\0")[:-1])

    def variables(self, number: int) -> dict[str, str]:
        return self._variables | {"OMPI_COMM_WORLD_RANK": str(number), "OMPI_COMM_WORLD_LOCAL_RANK": str(number)}

    def log(self, number: int, *before: str) -> str:
        words, variables = [*before, *self.words], self.variables(number)
        return subprocess.run(words, cwd=self.shared, env=variables, capture_output=True, text=True, check=True).stderr

    def shared_files(self) -> set[str]:
        """What strace sees a rank open or look up outside the node's own files. Every bash looks at its folder."""
        trace = self.log(0, "strace", "--follow-forks", "--trace=%file", "--string-limit=0")
        paths = set(re.findall(r'^(?:\[pid +\d+\] )?\w+\([^"\n]*"([^"]+)"', trace, re.MULTILINE))
        assert any("thread_siblings_list" in path for path in paths), trace
        folders = {".", *map(str, (self.shared, *self.shared.parents))}
        return {path for path in paths - folders if not _PART_OF_THE_NODE.match(path) and str(self.node) not in path}


def milliseconds(words: Sequence[str], variables: Mapping[str, str], folder: Path) -> tuple[float, float]:
    """Until the program has told the time, if it does, and until the end."""
    start = time.time()
    said = subprocess.check_output(words, cwd=folder, env=variables, stderr=subprocess.DEVNULL)
    end = time.time()
    told = float(said) if re.fullmatch(rb"[0-9.]+\n", said) else end
    return (told - start) * 1000, (end - start) * 1000


def measure(rank: Rank, python: Path, rounds: int) -> tuple[float, float, float]:
    """Medians of what the wrapper adds before the program, of all that it adds, and of a start of Python."""
    commands = (rank.words, PROGRAM, ["timeout", "6", "nvidia-smi"], [str(python), "-c", "pass"])
    # The commands take turns, so noise hits all.
    turns = [
        [taken for words in commands for taken in milliseconds(words, rank.variables(turn % RANKS), rank.shared)]
        for turn in range(rounds * RANKS)
    ]
    start, whole, bare_start, bare, _, nvidia_smi, _, yardstick = map(statistics.median, zip(*turns, strict=True))
    return start - bare_start - nvidia_smi, whole - bare - nvidia_smi, yardstick


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=10, help="how often each rank is started")
    rounds, met = parser.parse_args().rounds, True
    print(f"CPUs per rank  python -c pass  Before the program (target: below {TARGET})  With the rank's end")
    for cpus in (16, 32):
        with tempfile.TemporaryDirectory() as folder:
            rank = Rank(Path(folder), cpus)
            log = rank.log(0)
            assert "48-55" in log, f"the rank is not bound next to its GPU: {log}"
            # Packages' start-up hooks can double Python's time, so the yardstick has none.
            venv.create(Path(folder, "venv"), symlinks=True)
            start, whole, python = measure(rank, Path(folder, "venv/bin/python"), rounds)
            touched = rank.shared_files() if shutil.which("strace") else None
        before, in_all = (f"{added:4.1f} ms, {added / python:.2f} times" for added in (start, whole))
        print(f"{cpus:<13}  {python:11.1f} ms  {before:<38}  {in_all}")
        met &= start < TARGET * python and not touched
    print("Shared files touched:", "not checked, for want of strace" if touched is None else sorted(touched) or "none")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
