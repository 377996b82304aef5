"""Running one element of a sweep with `pack: 100`: with 100,000 values on one axis, over the same with 100.

Both run 100 combinations of `true`. The status is 1 if the ratio misses the target.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpcgen

PACK = 100
FEW, MANY = 100, 100_000
ROUNDS = 3
TARGET = 5


def seconds(values, folder):
    job = {"sweep": {"seed": list(range(values))}, "pack": PACK, "command": "true"}
    Path(folder, "job.sh").write_text(hpcgen.render(job, "slurm"))
    variables = {"PATH": os.defpath, "SLURM_ARRAY_TASK_ID": str(values // PACK - 1)}
    start = time.perf_counter()
    log = subprocess.run(["bash", "job.sh"], cwd=folder, env=variables, capture_output=True, check=True).stderr
    taken = time.perf_counter() - start
    assert f"seed={values - 1}\n".encode() in log, log
    return taken


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        few, many = map(min, zip(*((seconds(FEW, folder), seconds(MANY, folder)) for _ in range(ROUNDS)), strict=True))
    print(
        f"{FEW:,} values: {few:.2f} s; {MANY:,} values: {many:.2f} s; {many / few:.2f} times (target: under {TARGET})"
    )
    sys.exit(many / few >= TARGET)
