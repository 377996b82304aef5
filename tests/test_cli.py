"""The command as a process, and `hpcgen.render`."""

import json
import os
import subprocess
import sys

import jsonschema
import pytest
import yaml

import hpcgen
from tests.support import EXAMPLES, HPCGEN, cli, write_profile, write_program

JOB = "name: a\nwalltime: 1h\nmodules: [m]\nenv: {A: b}\ncommand: x\n"


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job.yaml").write_text(JOB)
    return tmp_path / "job.yaml"


def test_file_stdin_and_python_give_the_same_bytes(job):
    script = hpcgen.render(job, profile="lsf")
    assert script.startswith("#!/bin/bash\n#BSUB -J a\n")
    assert hpcgen.render(yaml.safe_load(JOB), profile="lsf") == script
    assert cli("render", job, "-p", "lsf", env={"PYTHONHASHSEED": "1", "HOME": "/no/such"}).stdout == script
    assert cli("render", "-", "--profile", "lsf", input=JOB, env={"LC_ALL": "C"}).stdout == script


def test_python_raises_errors_and_warns_of_notes():
    with pytest.raises(hpcgen.HpcgenError, match="Did you mean `nodes`"):
        hpcgen.render({"node": 2, "command": "x"}, profile="lsf")
    with pytest.warns(hpcgen.HpcgenNote, match="no QOS"):
        hpcgen.render({"qos": "a", "command": "x"}, profile="lsf")


def test_settings_layer_on_the_job_and_arguments_follow_the_dashes(job):
    settings = ["walltime=null", "modules=[n]", "env.B=[c]", "gpus=1", "gpu.mode=exclusive_process", "profile=lsf"]
    script = cli("render", job, *(f"--set={setting}" for setting in settings), "--", "-p", "a b").stdout
    assert "#BSUB -W" not in script
    for text in ("hpcgen_load m n\n", "A=b\n", "B='[c]'\n", "mode=exclusive_process", "set -- -p 'a b'\n"):
        assert text in script


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (["missing.yaml"], 1, "missing.yaml: error: cannot read it"),
        (["."], 1, "Is a directory"),
        (["job.yaml", "--set", "nodes"], 1, "is not `key=value`"),
        (["job.yaml", "--set", "node=2"], 1, "--set: error: node: unknown key"),
        (["job.yaml", "-p", "slrum"], 1, "Did you mean `slurm`?"),
        (["job.yaml", "-o", "no/such.sh"], 1, "cannot write it"),
        (["job.yaml", "-o", "job.yaml"], 1, "would be lost"),
        (["job.yaml", "--", os.fsdecode(b"\xff" * 70_000)], 1, "past the limit"),
        (["job.yaml", "--nonsense"], 2, "--nonsense"),
    ],
    ids=range(9),
)
def test_stdout_is_empty_on_any_error(job, words, status, message):
    result = cli("render", *words)
    assert (result.returncode, result.stdout) == (status, "")
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert job.read_text() == JOB


def test_a_file_is_written_whole_or_not_at_all(job):
    target = job.with_name("job.sh")
    assert cli("render", job, "-p", "lsf", "-o", target).stdout == ""
    before = target.read_text()
    assert os.access(target, os.X_OK)
    full_disk = ["bash", "-c", 'ulimit -f 1; exec "$@"', "-", *HPCGEN, "render", job, "-p", "slurm", "-o", target]
    assert (
        subprocess.run(full_disk, capture_output=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}).returncode
        == 1
    )
    assert (target.read_text(), sorted(os.listdir())) == (before, ["job.sh", "job.yaml"])


@pytest.mark.filterwarnings("ignore:.*this profile is not used")
def test_the_profile_is_chosen_in_order(job, tmp_path, monkeypatch):
    def queue(keys=None, **options):
        return hpcgen.render({"command": "x"} | (keys or {}), **options).partition("#BSUB -q ")[2].split()[0]

    (tmp_path / "profiles").mkdir()
    for name in ("option", "job", "variable", "default"):
        write_profile(tmp_path / "profiles", f"extends: lsf\ndefault_queue: {name}", name)
    assert queue() == "default"
    monkeypatch.setenv("HPCGEN_PROFILE", "variable")
    assert queue() == "variable"
    assert queue({"profile": "job"}) == "job"
    assert queue({"profile": "job"}, profile="option") == "option"


@pytest.mark.parametrize(("programs", "prefix"), [([], "#BSUB"), (["sbatch", "bsub"], "#SBATCH"), (["bsub"], "#BSUB")])
def test_with_no_profile_the_machine_decides_with_a_note(job, tmp_path, monkeypatch, programs, prefix):
    for program in programs:
        write_program(tmp_path, program, "")
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.warns(hpcgen.HpcgenNote, match="no profile was named"):
        assert hpcgen.render(job).splitlines()[1].startswith(prefix)


def test_check_reports_on_every_file(job):
    job.with_name("bad.yaml").write_text("command: x\nmemory: 64\n")
    assert cli("check", job, "-p", "lsf").returncode == 0
    result = cli("check", "bad.yaml", job, "missing.yaml", "-p", "lsf", "--json")
    assert result.returncode == 1
    found = [(item["file"], item["line"], item["key"]) for item in json.loads(result.stdout)]
    assert found == [("bad.yaml", 2, "memory"), ("missing.yaml", None, None)]


def test_init_writes_a_job_that_renders_and_overwrites_nothing(job):
    assert cli("init", "new.yaml").returncode == 0
    assert "--gres=gpu:1" in hpcgen.render("new.yaml", profile="slurm")
    assert yaml.safe_load(cli("init").stdout) == yaml.safe_load(job.with_name("new.yaml").read_text())
    assert (cli("init", job).returncode, job.read_text()) == (1, JOB)


def test_the_schema_takes_the_examples_and_refuses_mistakes():
    schema = json.loads(cli("schema", "job").stdout)
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    for path in EXAMPLES.glob("*.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    for wrong in ({"node": 1}, {"nodes": 0}, {"gpu": {"mode": "x"}}, {"directives": []}, {"lsf": {"queu": "a"}}):
        assert not validator.is_valid(wrong)


def test_version_help_and_completion():
    assert cli("--version").stdout == f"hpcgen {hpcgen.__version__}\n"
    assert "selftest" in cli("--help").stdout
    completing = {"_HPCGEN_COMPLETE": "complete_bash", "COMP_WORDS": "hpcgen render a -p slu", "COMP_CWORD": "4"}
    assert cli(env=completing).stdout.split() == ["slurm"]


def test_finding_the_schedulers_loads_only_their_descriptors():
    code = "import sys, hpcgen.spec.schedulers; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "hpcgen.schedulers.lsf" in loaded
    assert [name for name in loaded if name.startswith("hpcgen.schedulers.") and name.count(".") > 2] == []
    assert not {"hpcgen.model", "jinja2", "yaml"} & {*loaded}


def test_render_imports_only_what_it_needs(job):
    command = [sys.executable, "-X", "importtime", *HPCGEN[1:], "render", job, "-p", "lsf"]
    imported = {
        line.rpartition("|")[2].strip() for line in subprocess.getoutput(" ".join(map(str, command))).splitlines()
    }
    assert "hpcgen.templating" in imported
    assert not imported & {"rich", "pynvml", "hpcgen.topology", "hpcgen.scripts", "hpcgen.lifecycle", "jinja2.sandbox"}
