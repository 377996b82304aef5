import os
import shutil
from pathlib import Path

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed, render, run_script, write_profile
from tests.topology.hosts import Host, install

HOLDER = Path(__file__).with_name("holder")
QUAD = Host(nodes=4, cores=16, gpus=(3, 2, 1, 0), sockets=2)
NEAR = {"0": "48-63", "1": "32-47", "2": "16-31", "3": "0-15"}
PROGRAMS = "programs: {openmpi: mpirun.openmpi, mpich: mpiexec.mpich}"


class Place:
    """Hosts that look like QUAD, and the file `events`, to which their programs append."""

    def events(self, tag):
        path = self.folder / "events"
        return printed(self.numbered(path.read_text()) if path.exists() else "", tag)

    def await_events(self, tag, count):
        wait_until(lambda: len(self.events(tag)) >= count, 90)

    def numbered(self, text):
        return text


class Here(Place):
    def __init__(self, folder):
        self.folder = QUAD.build(folder)
        shutil.copy(HOLDER, folder / "bin")

    def run(self, job, *arguments, profile="local", **variables):
        """Its status, and its output with its errors."""
        env = {"hpcgen_root": str(self.folder), "CUDA_VISIBLE_DEVICES": "3,1,0,2" * (job.get("gpus") != 0)} | variables
        done = run_script(render({"gpus": 4} | job, profile), self.folder, *arguments, env=env)
        log = os.fsdecode(done.stdout + done.stderr)
        print(log)
        return done.returncode, log

    def log_of(self, index):
        [path] = self.folder.glob(f"*_{index}.out")
        return os.fsdecode(path.read_bytes())


class Shared(Place):
    def __init__(self, cluster):
        self.cluster, self.folder, self.numbered = cluster, cluster.folder, cluster.numbered
        self.profile = write_profile(cluster.folder, f"extends: {cluster.profile}\n{PROGRAMS}")
        cluster.env["HPCGEN_PROFILE"] = str(self.profile)
        cluster.alone()
        install(QUAD, cluster)
        shutil.copy(HOLDER, cluster.bin)

    def submit(self, job):
        return self.cluster.submit(render({"nodes": 2, "gpus_per_node": 4} | job, self.profile))

    def run(self, job):
        return self.cluster.wait(self.submit(job), 150)


@pytest.fixture
def here(tmp_path):
    return Here(tmp_path)


@pytest.fixture
def shared(cluster):
    return Shared(cluster)


@pytest.fixture
def shared_slurm(slurm):
    return Shared(slurm)
