"""What hpcgen writes replaces nobody's text, and is no more readable than what it was made from."""

import os
from pathlib import Path

import pytest

from tests.support import cli, refusal

WRITERS = {
    "render": (["render", "job.yaml", "-o", "out/job.sh"], "out/job.sh"),
    "svg": (["plan", "job.yaml", "--svg", "out/job.svg"], "out/job.svg"),
    "vary": (["render", "job.yaml", "--vary", "walltime=1h,2h", "-o", "out"], "out/job-walltime=2h.sh"),
}


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    Path("out").mkdir()
    Path("job.yaml").write_text("command: 'true'\n")
    Path("site.yaml").write_text("extends: slurm\n")
    yield
    os.umask(before)


def write(writer, *more):
    return cli(*WRITERS[writer][0], "-p", "site.yaml", *more)


@pytest.mark.parametrize("writer", WRITERS)
def test_only_an_unedited_result_is_replaced(writer):
    target = Path(WRITERS[writer][1])
    target.touch()
    assert (write(writer).returncode, write(writer, "--set", "name=newer").returncode) == (0, 0)
    ours = target.read_text()
    assert "newer" in ours
    for text in ("#!/bin/bash\n./precious\n", ours.replace("newer", "mine"), f"{ours}echo mine\n"):
        target.write_text(text)
        result = write(writer, "--force")
        assert (result.returncode, result.stdout, "would be lost" in result.stderr) == (1, "", True)
        assert target.read_text() == text
        assert all("newer" in path.read_text() for path in Path("out").iterdir() if path != target)


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize(
    ("file", "mode", "readers"), [("job.yaml", 0o600, 0o400), ("site.yaml", 0o640, 0o440), ("job.yaml", 0o644, 0o444)]
)
def test_a_copy_is_no_more_readable_than_its_sources(writer, file, mode, readers):
    write(writer)
    Path(file).chmod(mode)
    write(writer)
    assert Path(WRITERS[writer][1]).stat().st_mode & 0o444 == readers


def test_a_closed_folder_and_a_pipe_are_private_too():
    Path("closed").mkdir(0o700)
    Path("job.yaml").rename("closed/job.yaml")
    cli("render", "closed/job.yaml", "-p", "slurm", "-o", "out/a.sh")
    cli("render", "-", "-p", "slurm", "-o", "out/b.sh", input="command: 'true'")
    assert [path.stat().st_mode & 0o777 for path in Path("out").iterdir()] == [0o700] * 2


@pytest.mark.parametrize("key", ["output", "error"])
@pytest.mark.parametrize(("name", "content"), [("train.py", b"a"), ("run", b"#!/bin/sh"), ("a.h5", b"HDF\0\0")])
def test_a_log_is_not_written_into_a_program_or_data(key, name, content):
    Path(name).write_bytes(content)
    assert "which is a program or an input" in refusal({"command": "true", key: name})
