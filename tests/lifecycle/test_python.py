"""`hpcgen.submit`, and the settings and arguments of `hpcgen.render`."""

import pytest

import hpcgen
from tests.support import cli


@pytest.fixture
def inside(user, monkeypatch, hurry):
    monkeypatch.chdir(user.folder)
    for name, value in user.cluster.env.items():
        monkeypatch.setenv(name, value)
    return user


def test_a_job_is_submitted_followed_and_waited_for(inside):
    file = inside.job(command='sleep 0.5; echo ran first "$A" "$1" >>events')
    first = hpcgen.submit(file, settings={"env.A": 1}, arguments=["lr=0.1"])
    second = hpcgen.submit({"command": "echo ran second $(wc -l <events) >>events; exit 3"}, after=first)
    third = hpcgen.submit({"command": "true"}, after={"failed": [second]})
    assert [job.wait() for job in (first, second, third)] == [0, 3, 0]
    assert inside.events("ran") == [["first", "1", "lr=0.1"], ["second", "1"]]
    assert second.status() == inside.status(second.id)
    assert inside.hpcgen("resubmit", second.id, "--wait").returncode == 3


def test_or_cancelled(inside):
    job = hpcgen.submit({"command": "echo up 1 >>events; sleep 100"})
    inside.await_events("up", 1)
    job.cancel()
    assert (job.wait() > 0, job.status()[0]["state"]) == (True, "cancelled")
    job.cancel()


@pytest.mark.parametrize("keys", [{"nodes": 0}, {"after": 999999}, {"snapshot": True}, {"after": "a.yaml"}])
def test_it_is_refused_in_the_command_lines_words(inside, keys):
    file = inside.job(command="true", **keys)
    with pytest.raises(hpcgen.HpcgenError) as raised:
        hpcgen.submit(file)
    assert f"{raised.value}\n" == inside.hpcgen("submit", file).stderr


def test_render_takes_settings_and_arguments(tmp_path):
    (file := tmp_path / "job.yaml").write_text("command: [./a]\nenv: {A: x}\ngpus: 1")
    settings = {"gpus": 2, "env.A": None, "modules": ["cuda"]}
    words = ["--set", "gpus=2", "--set", "env.A=null", "--set", "modules=[cuda]", "--", "a b"]
    assert (
        hpcgen.render(file, "slurm", settings=settings, arguments=["a b"])
        == cli("render", file, "-p", "slurm", *words).stdout
    )


@pytest.mark.parametrize(
    ("options", "expected"), [({"arguments": "a b"}, "not one string"), ({"settings": {"nodez": 1}}, "nodez")]
)
def test_and_refuses_bad_ones(options, expected):
    with pytest.raises(hpcgen.HpcgenError, match=expected):
        hpcgen.render({"command": "true"}, "slurm", **options)
