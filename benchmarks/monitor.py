"""What `monitor` costs a job that keeps every core busy, while it samples at its fastest.

A stand-in answers for nvidia-smi. The status is 1 if the figure misses its target.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpcgen

GPUS, PAIRS, MOST = 4, 7, 1.03
WORK = f"seq $(nproc) | xargs -P 0 -n 1 {sys.executable} -c 'sum(range(500_000_000))'"
STAND_IN = f"#!/bin/sh\nfor n in $(seq 0 {GPUS - 1}); do echo $n, GPU-$n, 50, 1000; done\n"


def seconds(folder, monitor):
    job = {"gpus": GPUS, "cpus_per_task": len(os.sched_getaffinity(0)), "script": WORK, "monitor": monitor}
    Path(folder, "job.sh").write_text(hpcgen.render(job, "local"))
    variables = {"PATH": f"{folder}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": ",".join(map(str, range(GPUS)))}
    started = time.perf_counter()
    done = subprocess.run(["bash", "job.sh"], cwd=folder, env=variables, capture_output=True, text=True, check=True)
    assert done.stderr.count("mean use 50%") == GPUS * monitor, done.stderr
    return time.perf_counter() - started


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "nvidia-smi").write_text(STAND_IN)
        Path(folder, "nvidia-smi").chmod(0o755)
        pairs = [(seconds(folder, False), seconds(folder, True)) for _ in range(PAIRS)]
    plain, monitored = map(statistics.median, zip(*pairs, strict=True))
    print(f"a job of {plain:.1f} s takes {monitored / plain:.3f} times as long with monitor (target: {MOST})")
    sys.exit(monitored / plain > MOST)
