"""How fast `render` is: as a process, beside an empty Typer command, and in one process, beside PSI/J.

The status is 1 if a target is missed.
"""

import io
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

import hpcgen

RUNS = 40
ROUNDS = 30
SCRIPTS = 300
PROCESS_TARGET = 1.1
JOB = Path(__file__).parent.parent / "examples" / "mpi.yaml"

EMPTY = """
import jinja2, typer, yaml

def main(job: str) -> None:
    pass

typer.run(main)
"""

# The same job, as far as PSI/J can say it.
PSIJ = """
import sys
from datetime import timedelta
from psij import Job, JobAttributes, JobExecutor, JobSpec, ResourceSpecV1

def write(executor, name, argument, file):
    resources = ResourceSpecV1(
        node_count=2, processes_per_node=4, cpu_cores_per_process=8, gpu_cores_per_process=1, memory=64 << 30
    )
    job = Job(JobSpec(
        name=name, executable="./solver", arguments=[argument], launcher="mpirun", resources=resources,
        attributes=JobAttributes(duration=timedelta(hours=2.5)),
    ))
    executor.generate_submit_script(job, executor._create_script_context(job), file)

if __name__ == "__main__":
    write(JobExecutor.get_instance("lsf"), "solver", "input.nml", sys.stdout)
"""

# A child's peak memory counts its parent's at the fork, so a small process stands between.
PEAK = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def processes(home):
    # An installed package has its bytecode.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | {"HOME": home}
    commands = {
        "empty Typer command": [sys.executable, "-c", EMPTY, JOB],
        "hpcgen render": [Path(sys.executable).with_name("hpcgen"), "render", JOB, "--profile", "lsf"],
        "PSI/J": [sys.executable, "-c", PSIJ],
    }
    peaks = {
        name: int(subprocess.check_output([sys.executable, "-c", PEAK, *command], env=env)) / 1024
        for name, command in commands.items()
    }
    seconds = {name: [] for name in commands}
    for _ in range(RUNS):
        for name, command in commands.items():
            start = time.perf_counter()
            subprocess.run(command, env=env, stdout=subprocess.DEVNULL, check=True)
            seconds[name].append(time.perf_counter() - start)
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    print(f"As a process, median of {RUNS} interleaved runs (target: {PROCESS_TARGET} times the empty command)")
    for name, median in medians.items():
        ratio = median / medians["empty Typer command"]
        print(f"  {name:20} {median * 1000:4.0f} ms  {ratio:4.2f} times  {peaks[name]:3.0f} MB")
    return medians["hpcgen render"] <= PROCESS_TARGET * medians["empty Typer command"]


def rate(write):
    start = time.process_time()
    for number in range(SCRIPTS):
        write(f"run{number}", f"{number}.nml")
    return SCRIPTS / (time.process_time() - start)


def in_one_process(scheduler):
    job, psij = yaml.safe_load(JOB.read_text()), {"__name__": "baseline"}
    exec(PSIJ, psij)
    executor = psij["JobExecutor"].get_instance(scheduler)
    writers = (
        lambda name, argument: hpcgen.render(job | {"name": name, "command": f"./solver {argument}"}, scheduler),
        lambda name, argument: psij["write"](executor, name, argument, io.StringIO()),
    )
    # In turn, so that a busy machine slows both alike.
    ours, theirs = map(statistics.median, zip(*([*map(rate, writers)] for _ in range(ROUNDS)), strict=True))
    print(f"  {scheduler:20} {ours:6,.0f} scripts a second, PSI/J {theirs:6,.0f}: {ours / theirs:4.2f} times as many")
    return ours > theirs


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        met = [processes(folder)]
    print(f"In one process, median of {ROUNDS} rounds of {SCRIPTS} different jobs (target: ahead of PSI/J)")
    met += map(in_one_process, ("lsf", "slurm"))
    sys.exit(not all(met))
