"""Submitting from a folder whose name a scheduler could read as a pattern."""

import pytest

from tests.support import refusal, render


def run_in(cluster, monkeypatch, name, job):
    cluster.folder /= name
    cluster.folder.mkdir()
    monkeypatch.chdir(cluster.folder)
    job = {"name": "a", "launcher": "torch", "command": "echo out; echo err >&2"} | job
    done = cluster.run(render(job, cluster.profile))
    assert done.status == 0, done.log
    return {path.name.replace(cluster.number(done.id), "ID"): path.read_text() for path in cluster.folder.iterdir()}


@pytest.mark.parametrize("name", ["My%20Runs", "100%jam %%"])
def test_a_percent_sign(cluster, monkeypatch, name):
    logs = run_in(cluster, monkeypatch, name, {"error": "%x-%j.err"})
    assert logs.keys() == {"a-ID.out", "a-ID.err"}
    assert ("out\n" in logs["a-ID.out"], "err\n" in logs["a-ID.err"]) == (True, True)


@pytest.mark.parametrize(
    ("keys", "log"), [({}, "slurm-ID.out"), ({"array": "3"}, "slurm-ID_3.out"), ({"output": "%x-5%%.log"}, "a-5%.log")]
)
def test_a_backslash_on_slurm(slurm, monkeypatch, keys, log):
    logs = run_in(slurm, monkeypatch, "b\\c%j", keys)
    assert list(logs) == [log]
    assert "out\n" in logs[log]


def test_a_log_that_slurm_could_not_name_there_is_refused(tmp_path, monkeypatch):
    (tmp_path / "a\\b").mkdir()
    monkeypatch.chdir(tmp_path / "a\\b")
    assert "does not fill in %j" in refusal({"command": "a", "output": "%j.log"})
    assert "--output=/logs/%j.log" in render({"command": "a", "output": "/logs/%j.log"})
