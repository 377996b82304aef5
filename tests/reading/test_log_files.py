"""A log that could not be opened is refused before the queue."""

import os

import pytest

from tests.support import header, notes, refusal

pytestmark = pytest.mark.parametrize("profile", ["lsf", "slurm", "pbs"])
RAW = {"lsf": "-e {}", "pbs": "-e {}", "slurm": "--error={}"}


def as_owner(path, mode):
    return os.path.exists(path) and os.stat(path).st_mode >> 6 & mode == mode


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """With what its owner may not write to, though the tests may run as root."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "closed").mkdir(0o555)
    (tmp_path / "kept.log").touch(0o444)
    (tmp_path / "link").symlink_to("nowhere")
    if os.geteuid() == 0:
        monkeypatch.setattr(os, "access", as_owner)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("closed/", "you cannot write to"),
        ("closed/new/%j.log", "cannot write to the folder"),
        ("/proc/a.log", "cannot write to the folder /proc"),
        ("kept.log", "cannot write to kept.log"),
        ("kept.log/", "kept.log is a file"),
        ("kept.log/new/a.log", "kept.log is a file"),
        ("link/a.log", "link is a link to nothing"),
        ("a" * 256, "a name of 256 bytes"),
        ("é" * 128, "a name of 256 bytes"),
        ("a" * 246 + "%j", "a name of 256 bytes"),
        ("a" * 256 + "/a.log", "a name of 256 bytes"),
        (("a" * 203 + "/") * 20 + "%j.log", "whole path is past the limit"),
    ],
    ids=range(12),
)
def test_refused(profile, path, expected):
    for key in ("output", "error"):
        assert expected in refusal({"command": "x", key: path}, profile)
    if profile == "pbs" and ("%j" in path or not path.isascii()):  # which its own option cannot say
        return
    raw = RAW[profile].format(path.replace("%j", "%J"))
    assert expected in refusal({"command": "x", profile: {"directives": [raw]}}, profile)


@pytest.mark.parametrize("path", ["a" * 255, "a" * 245 + "%j", "/dev/null", "/dev/stdout"], ids=range(4))
def test_accepted(profile, path):
    assert notes({"command": "x", "memory": "1GB", "error": path}, profile) == ""


def test_a_long_name_counts_only_where_it_reaches_the_log(profile):
    job = {"command": "x", "name": "n" * 300}
    assert any((line.endswith(".out") or line.startswith("-N ")) and len(line) < 255 for line in header(job, profile))
    assert "a name of" in refusal(job | {"output": "a" * 100 + "%x"}, profile)
    assert "past the limit" in refusal(job | {"name": "n" * 100_000, "output": "%x" * 2000}, profile)


def test_a_folder_of_another_machine_earns_only_a_note(profile):
    assert "does not exist here" in notes({"command": "x", "error": "/no-such-scratch/logs/"}, profile)


def test_a_log_is_relative_to_the_folder_that_a_directive_names(profile):
    if profile == "pbs":
        pytest.skip("PBS has no such directive")
    directive = {"lsf": "-cwd closed", "slurm": "--chdir=closed"}[profile]
    assert "closed, so" in refusal({"command": "x", "error": "a.log", profile: {"directives": [directive]}}, profile)
