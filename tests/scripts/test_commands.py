"""`hpcgen import` and `hpcgen check` as a user runs them."""

import json
import re
import shlex
import subprocess

import yaml

from tests.scripts.helpers import bsub, sbatch
from tests.support import EXAMPLES, HPCGEN, ROOT, cli, write_profile

FAULTY = EXAMPLES / "scripts/faulty.slurm"


def test_import_pipes_into_render():
    job = cli("import", "-", input=(EXAMPLES / "scripts/solver.lsf").read_text())
    script = cli("render", "-", "-p", "slurm", input=job.stdout)
    assert (job.returncode, script.returncode) == (0, 0)
    assert "#SBATCH --gres=gpu:4\n" in script.stdout
    assert "`-sla physics` is left behind" in script.stderr


def test_a_refused_import_prints_no_job():
    result = cli("import", "-", input=bsub("-W {time}"))
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith("<stdin>:2: error template:")


def test_no_script_is_ever_run(tmp_path):
    (tmp_path / "job").write_text(sbatch('-J "$(touch ran)"', body="touch ran\n`touch ran`"))
    assert cli("import", "job", cwd=tmp_path).returncode == 0
    assert cli("check", "job", cwd=tmp_path).returncode == 1
    assert not (tmp_path / "ran").exists()


def test_json_has_each_finding_and_ignore_removes_some():
    result = cli("check", "--json", "--ignore", "nproc,early-rank", "--ignore", "fixed-gpus", FAULTY)
    listed = [(found["line"], found["code"], bool(found["remedy"])) for found in json.loads(result.stdout)]
    assert (result.returncode, listed) == (1, [(5, "untrapped-signal", True), (7, "dead-directive", True)])


def test_an_unknown_code_is_wrong_usage():
    result = cli("check", "--ignore", "no-spam", FAULTY)
    assert (result.returncode, "no-span" in result.stderr) == (2, True)


def test_each_kind_of_file_is_checked_as_that_and_notes_alone_pass(tmp_path):
    (tmp_path / "job").write_text("# A job.\nscript: |\n  #SBATCH -t 5\n  ./program\n")
    (tmp_path / "script").write_text("#BSUB -W 5\n./program\n")
    result = cli("check", "--json", "-p", "lsf", "job", "script", write_profile(tmp_path, "extends: lsf"), cwd=tmp_path)
    assert (result.returncode, [found["code"] for found in json.loads(result.stdout)]) == (
        0,
        ["dead-directive", "no-shebang"],
    )


def test_the_usual_profile_applies_to_its_own_schedulers_scripts(tmp_path):
    env = {"HPCGEN_PROFILE": str(write_profile(tmp_path, "extends: slurm\nmax_walltime: 1h"))}
    assert cli("check", "-", input=sbatch("-t 90"), env=env).returncode == 1
    assert cli("check", "-", input=bsub("-W 90"), env=env).returncode == 0


def test_the_hook_passes_plain_shell_and_fails_a_faulty_job(tmp_path):
    hook, _ = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    (tmp_path / "build.sh").write_text("make\n")
    words = shlex.split(hook["entry"])[1:]
    assert re.search(hook["files"], FAULTY.name)
    assert (cli(*words, tmp_path / "build.sh").stderr, cli(*words, FAULTY).returncode) == ("", 1)


def test_the_docs_show_what_the_commands_print():
    sessions = []
    for page in ("how-to/migrate.md", "how-to/check-scripts.md"):
        sessions += re.findall(r"```console\n\$ (.*)\n((?:.*\n)*?)```", (ROOT / "docs" / page).read_text())
    assert len(sessions) >= 3
    for command, shown in sessions:
        line = command.replace("hpcgen", shlex.join(HPCGEN))
        result = subprocess.run(
            line, shell=True, cwd=EXAMPLES / "scripts", stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert result.stdout == shown
