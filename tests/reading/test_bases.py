"""`base`."""

import pytest

from tests.support import cli
from tests.topology.hosts import write


@pytest.fixture
def render(tmp_path):
    def with_files(files, *words, command="render"):
        for name, text in files.items():
            write(tmp_path / name, text)
        return cli(command, "jobs/job.yaml", *words, cwd=tmp_path, env={"HPCGEN_PROFILE": "slurm"})

    return with_files


def test_it_is_as_if_the_layers_were_one_file(render):
    whole = "walltime: 2h\ngpus: 1\nmodules: [a, b, c]\nenv: {A: own, B: common}\nsetup: |\n  one\n  two\ncommand: ./a"
    expected = render({"jobs/job.yaml": whole}).stdout
    files = {
        "site/lowest.yaml": "walltime: 1h\nmodules: [a]\nmemory: 1GB\nsetup: one",
        "site/common.yaml": "base: lowest.yaml\nwalltime: 2h\nmodules: [b]\nenv: {A: common, B: common}",
        "site/gpu.yaml": "base: lowest.yaml\ngpus: 1",
        "jobs/job.yaml": "base: [../site/common.yaml, ../site/gpu.yaml]\nmodules: [c]\nenv: {A: own}\nmemory: null\n"
        "setup: two\ncommand: ./a",
    }
    assert (render(files).stdout, "--job-name=job\n" in expected) == (expected, True)


def test_a_script_replaces_the_bases_command_and_the_base_may_name_the_profile(render):
    files = {"common.yaml": "profile: site.yaml\ncommand: ./base", "site.yaml": "extends: lsf"}
    script = render(files | {"jobs/job.yaml": "base: ../common.yaml\nscript: ./own"}).stdout
    assert ["#BSUB" in script, "./own" in script, "./base" in script] == [True, True, False]


@pytest.mark.parametrize("command", ["render", "check"])
@pytest.mark.parametrize(
    ("base", "expected"),
    [
        ("gpus: 1\nwalltime: soon", "jobs/common.yaml:2: error"),
        ("\n\ngpuz: 1", "jobs/common.yaml:3: error"),
        ("\nnodes: 2", "jobs/common.yaml:2: error"),
        ("gpus: 1\ngpus: 2", "jobs/common.yaml:2: error"),
        ("\nbase: job.yaml", "is its own base"),
        ("\nbase: missing.yaml", "jobs/common.yaml:2: error"),
        ("base: {a: b}", "a job file's path"),
        ("extends: slurm", "is a profile, not a job"),
    ],
    ids=range(8),
)
def test_an_error_names_the_file_and_line_of_its_value(render, command, base, expected):
    done = render({"jobs/common.yaml": base, "jobs/job.yaml": "base: common.yaml\ncommand: ./a"}, command=command)
    assert (done.returncode, "#SBATCH" in done.stdout) == (1, False)
    assert expected in done.stdout + done.stderr


def test_a_script_is_no_more_readable_than_a_base(render, tmp_path):
    write(secret := tmp_path / "jobs/secret.yaml", "env: {TOKEN: x}")
    secret.chmod(0o600)
    render({"jobs/job.yaml": "base: secret.yaml\ncommand: ./a"}, "-o", "job.sh")
    assert (tmp_path / "job.sh").stat().st_mode & 0o077 == 0


def test_check_takes_a_base_beside_the_job_that_names_it(render):
    files = {"jobs/common.yaml": "walltime: 1h", "jobs/job.yaml": "base: common.yaml\ncommand: ./a"}
    assert render(files, "jobs/common.yaml", command="check").returncode == 0
