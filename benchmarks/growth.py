"""Whether costs grow in proportion: the CPU time for 5,000 of each thing, over that for 500.

A linear cost gives at most 10, and a quadratic one about 100. The status is 1 if a ratio misses the target.
"""

import contextlib
import gc
import itertools
import sys
import tempfile
import time
import warnings
from pathlib import Path

import yaml

import hpcgen

FEW, MANY = 500, 5000
TARGET = 20


def each(pattern, count):
    return [pattern.format(number) for number in range(1, count + 1)]


def named(pattern, count, value):
    return {name: value(name) for name in each(pattern, count)}


def raw(scheduler, pattern):
    return lambda n: ({scheduler: {"directives": each(pattern, n)}}, {"extends": scheduler})


def queues(count, **keys):
    def queue(name):
        return {"aliases": f"{name}a", "node": name, "max_nodes": 1, "defaults": {"qos": name}}

    node_types = named("q{}", count, lambda name: {"gpus": 4, "gpu_model": name})
    return {"extends": "slurm", "queues": named("q{}", count, queue), "node_types": node_types} | keys


# For a count, the job's keys and the profile.
CASES = {
    "raw directives, LSF": raw("lsf", "-x{} 1"),
    "raw directives, Slurm": raw("slurm", "--x{}=1"),
    "-R selections": raw("lsf", "-R select[f{}]"),
    "-R reservations": raw("lsf", "-R rusage[r{}=1]"),
    "-alloc_flags": raw("lsf", "-alloc_flags f{}"),
    "repeated -f": raw("lsf", "-f f{}"),
    "--gres beside GPUs": lambda n: ({"gpus": 1, "slurm": {"directives": each("--gres=r{}", n)}}, {"extends": "slurm"}),
    "options on one line": lambda n: ({"lsf": {"directives": " ".join(each("-x{} 1", n))}}, {"extends": "lsf"}),
    "omitted options": lambda n: (
        {"lsf": {"omit": each("-x{}", n)}},
        {"extends": "lsf", "lsf": {"directives": each("-y{} 1", n)}},
    ),
    "env keys": lambda n: ({"env": named("V{}", n, lambda name: f"$HOME/{name}")}, {"extends": "slurm"}),
    "env keys over the site's": lambda n: (
        {"env": {"NEW": "1"} | named("V{}", n, lambda name: f"$NEW:${name}")},
        {"extends": "slurm", "defaults": {"env": named("V{}", n, str)}},
    ),
    "modules": lambda n: ({"modules": each("m{}", n)}, {"extends": "slurm"}),
    "ids in after": lambda n: ({"after": each("west:{}", n), "slurm": {"directives": "-M west"}}, {"extends": "slurm"}),
    "sweep variables": lambda n: ({"sweep": named("V{}", n, str)}, {"extends": "slurm"}),
    "array indices": lambda n: ({"array": each("{}", n)}, {"extends": "slurm", "max_array_index": n}),
    "queues": lambda n: ({}, queues(n)),
    "queues, the last fits": lambda n: ({"gpus": 1, "gpu": {"model": f"q{n}"}}, queues(n)),
    "queues, none fits": lambda n: ({"nodes": 2, "launcher": "mpi"}, queues(n)),
    "queues, all named": lambda n: ({"queue": ",".join(each("q{}a", n)), "gpus": 1, "gpu": {"model": "q1"}}, queues(n)),
}
REFUSED = {"queues, none fits"}


def seconds(name, count, path):
    """For reading the profile, which is new each time, and rendering the job."""
    job, profile = CASES[name](count)
    path.write_text(yaml.dump(profile, Dumper=yaml.CSafeDumper, sort_keys=False))
    gc.collect()
    gc.freeze()  # or the collector would charge this case for the earlier ones' cached profiles
    start = time.process_time()
    with contextlib.suppress(*[hpcgen.HpcgenError] * (name in REFUSED)):
        hpcgen.render({"command": "true"} | job, path)
    return time.process_time() - start


def main():
    warnings.simplefilter("ignore", hpcgen.HpcgenNote)
    ratios = []
    print(f"{'':26}{FEW:>8,}{MANY:>11,}  ratio (target: under {TARGET})")
    with tempfile.TemporaryDirectory() as folder:
        paths = (Path(folder, f"{number}.yaml") for number in itertools.count())
        for name in CASES:
            few, many = (min(seconds(name, count, next(paths)) for _ in range(2)) for count in (FEW, MANY))
            ratios.append(many / few)
            print(f"{name:26}{few * 1000:5.0f} ms{many * 1000:8.0f} ms{ratios[-1]:7.1f}")
    return int(max(ratios) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
