"""A user at a cluster's login node."""

import json
import os
import subprocess

import pytest

from hpcgen.lifecycle import watching
from tests.labs.clusters import wait_until
from tests.support import HPCGEN, printed

# A scheduler that forgets a job as it ends would refuse its followers, so it must last until they are submitted.
HELD = "while [[ -e hold ]]; do sleep 0.1; done"
GIT_IDENTITY = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in (("NAME", "test"), ("EMAIL", "test@example.org"))
}


class User:
    def __init__(self, cluster):
        self.cluster = cluster
        self.folder = cluster.folder
        cluster.env["HPCGEN_PROFILE"] = cluster.profile

    def job(self, file="job.yaml", /, **keys):
        (self.folder / file).write_text(json.dumps(keys, ensure_ascii=False))
        return file

    def hpcgen(self, *words, **options):
        return self.cluster.command(*HPCGEN, *words, **options)

    def start(self, *words):
        """A command that runs beside the test."""
        pipe = subprocess.PIPE
        argv = ["env", "--default-signal=INT", *HPCGEN, *words]
        return subprocess.Popen(argv, cwd=self.folder, env=self.cluster.env, stdout=pipe, stderr=pipe, text=True)

    def submit(self, *words):
        result = self.hpcgen("submit", *words)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def status(self, *ids):
        result = self.hpcgen("status", "--json", *ids)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def await_end(self, id):
        """Its records, once all of it has ended."""

        def ended():
            records = self.status(id)
            return all(each["state"] not in ("pending", "running", "suspended") for each in records) and records

        return wait_until(ended, 120)

    def events(self, tag):
        """What the job's programs have appended to the file `events` under the tag."""
        path = self.folder / "events"
        return printed(path.read_text() if path.exists() else "", tag)

    def await_events(self, tag, count):
        try:
            wait_until(lambda: len(self.events(tag)) >= count, 90)
        except TimeoutError:
            logs = "".join(path.read_text() for path in sorted(self.folder.glob("*.out")))
            pytest.fail(f"only {self.events(tag)} of {count} `{tag}`\n{logs}")


@pytest.fixture
def user(cluster):
    return User(cluster)


@pytest.fixture
def slurm_user(slurm):
    return User(slurm)


@pytest.fixture
def lsf_user(lsf):
    return User(lsf)


@pytest.fixture
def user_of(request):
    """user_of("slurm") or user_of("lsf")."""
    return lambda scheduler: User(request.getfixturevalue(scheduler))


@pytest.fixture
def fake(tmp_path, monkeypatch):
    """fake(name, shell) puts a command first on PATH. The test runs in tmp_path, and Slurm has no accounting."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def write(name, code):
        (folder / name).write_text(f"#!/bin/bash\n{code}\n")
        (folder / name).chmod(0o755)

    write("sacct", "echo 'Slurm accounting storage is disabled' >&2; exit 1")
    return write


@pytest.fixture
def hurry(monkeypatch):
    monkeypatch.setattr(watching, "FIRST_PAUSE", 0.001)
