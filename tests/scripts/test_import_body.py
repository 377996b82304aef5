"""An imported body does what it did."""

import os
import subprocess

import pytest

from tests.scripts.helpers import bsub, import_notes, imported, keys, sbatch
from tests.support import render

FOUR_RANKS = ("-N 2", "--ntasks-per-node=2", "--gres=gpu:2", "-c 4")
LSF_RANKS = ("-n 4", "-R span[ptile=2]", "-gpu num=2")

BODIES = [
    "false\necho goes on\nexit 3",
    'echo "$1|$#|${OMP_NUM_THREADS-unset}"',
    "export OMP_NUM_THREADS=${OMP_NUM_THREADS:-8}\nprintenv OMP_NUM_THREADS",
    "A=1\nprintenv A || echo not exported",
    "export A=~/x\nexport B='a  $b'\nexport C=\"$A y\"\nexport D=010\nexport E=null\nprintenv A B C D E",
    "export A=1\nexport A=2$A\necho $A",
    "export A=1\n>made\nexport B=2\nls",
    "export A=1; echo same line\n((n = 1 << 3))\necho $n",
    "cat <<-END\n\ttabs  \n\t#SBATCH -t 1\n\t  $SLURM_SUBMIT_DIR\n\tEND\necho '\n  kept\n'",
    "cat <<'END'\n$SLURM_JOB_ID\nEND\necho '$SLURM_JOB_ID' \\$SLURM_JOB_ID $((SLURM_JOB_ID + 1)) ${SLURM_JOB_ID:0:1}",
    "   echo indented first line\necho \x1b[1m caf\u00e9 \u2028 \x85",
    "shopt -s expand_aliases\nalias say=echo\nsay hello\nf() { return 2; }\nf",
    'eval "$(echo "la""unch() { echo own \\$1; }")"\nlaunch it',
    "echo before\nif then",
    "# nothing but a comment",
    "\techo a tab comes first",
]


@pytest.mark.parametrize("shebang", ["#!/bin/bash", "#!/bin/sh"])
@pytest.mark.parametrize("body", BODIES, ids=range(len(BODIES)))
def test_the_rendered_script_prints_and_returns_the_same(tmp_path, body, shebang):
    script = f"{shebang}\n#SBATCH -c 4\n{body}\n"
    results = []
    for text in (script, render(imported(script))):
        (path := tmp_path / "job").write_text(text)
        path.chmod(0o755)
        env = {"PATH": os.environ["PATH"], "HOME": "/home/a", "SLURM_JOB_ID": "41", "SLURM_SUBMIT_DIR": str(tmp_path)}
        done = subprocess.run([path, "an argument"], cwd=tmp_path, env=env, capture_output=True)
        results.append((done.stdout, done.returncode))
        (tmp_path / "made").unlink(missing_ok=True)
    # Bash gives 2 for a syntax error in a script, but 1 where it is sourced.
    assert results[0] == results[1] or ("if then" in body and results[0][0] == results[1][0] and results[1][1])


def test_another_shell_stays_the_scripts_shell():
    assert keys(bsub("-W 5", body="module load a\nsetenv A b", shebang="#!/bin/tcsh -f"))["shell"] == "/bin/tcsh -f"
    assert keys("#BSUB -W 5\n./program\n")["shell"] == "/bin/sh"
    assert "modules" not in keys(sbatch("-t 5", body="import os", shebang="#!/usr/bin/env python3"))


def test_a_warning_signal_still_finds_the_trap_of_an_sh_script():
    script = sbatch("--signal=B:USR1@60", body="trap save USR1\n./program &\nwait", shebang="#!/bin/sh")
    assert "shell" not in keys(script)


def test_leading_lines_become_keys():
    body = "module purge\n# Why.\nmodule load a/1 b\nmodule add c\nconda activate ml\n"
    body += "export A=$HOME/x\ncd run\nmodule load d"
    job = keys(sbatch("-t 5", body=body))
    assert (job["init"], job["modules"], job["conda"]) == ("module purge\n", ["a/1", "b", "c"], "ml")
    assert (job["env"]["A"], job["script"]) == ("$HOME/x", "cd run\nmodule load d\n")
    assert keys(sbatch("-t 5", body='. "$HOME/my env/bin/activate"\n./a'))["venv"] == "$HOME/my env"


@pytest.mark.parametrize(
    "body",
    [
        "cd x\nmodule load a",
        "module load $WHICH",
        "module load a || exit",
        "module load a 2>/dev/null",
        "if true; then\nmodule load a\nfi",
        "source ~/miniconda3/bin/activate",
        "module purge\n./program",
    ],
)
def test_other_lines_stay_where_they_are(body):
    assert keys(sbatch("-t 5", body=body))["script"] == f"{body}\n"


def test_comments_above_the_body_move_to_the_top():
    script = "#!/bin/bash\n# Written for the solver.\n\n# the queue\n#BSUB -q gpu\n\n# Runs it.\n./program\n"
    assert imported(script).startswith("# Written for the solver.\n\nname: old\n")
    assert keys(script)["script"] == "# Runs it.\n./program\n"


def test_one_plain_launch_becomes_keys():
    job = keys(sbatch(*FOUR_RANKS, body='srun -n $SLURM_NTASKS -c4 --mpi=pmix \\\n  ./solver "a b" $HOME/in'))
    assert (job["launcher"], job["command"], job["gpu"]) == ("mpi", './solver "a b" $HOME/in', {"visible": "all"})
    assert job["slurm"] == {"launcher": "srun", "launcher_args": ["--mpi=pmix"]}


def test_a_launch_among_other_steps_becomes_launch():
    job = keys(bsub(*LSF_RANKS, body="module load openmpi\nin=$(ls)\nmpirun -np 4 ./solver $in > log\necho done"))
    assert (job["launcher"], job["script"]) == ("openmpi", "in=$(ls)\nlaunch ./solver $in > log\necho done\n")


@pytest.mark.parametrize(
    "body",
    [
        "srun ./a\nsrun ./b",
        "srun -n 1 ./a",
        "srun --cpu-bind=map_cpu:1,9 ./a",
        "srun ./a < input",
        "srun > log ./a",
        "srun ./a &\nwait",
        "time srun ./a",
        "A=1 srun ./a",
        "test -f x && srun ./a",
        "srun torchrun train.py",
        "srun ./a : ./b",
        "srun bash -c './a $SLURM_LOCALID'",
        "mpirun ./of_an_unknown_mpi",
    ],
)
def test_any_other_launch_stays_as_it_is(body):
    job = keys(sbatch(*FOUR_RANKS, body=body))
    assert (job["script"], job.get("launcher")) == (f"{body}\n", None)


def test_variables_are_made_portable_or_named():
    script = bsub("-J a[1-3]", body="./a $LSB_JOBINDEX ${LS_SUBCWD}/x $LSB_JOBNAME\njsrun ./b $LSB_HOSTS")
    assert keys(script)["script"].startswith("./a $HPCGEN_INDEX ${HPCGEN_SUBMIT_DIR}/x $LSB_JOBNAME\n")
    for words in ("$LSB_JOBINDEX became $HPCGEN_INDEX", "`LSB_JOBNAME` stays", "`LSB_HOSTS` stays", "`jsrun` stays"):
        assert words in import_notes(script)


@pytest.mark.parametrize(
    "script",
    [
        sbatch("-a 1-3", body="./a $SLURM_JOB_ID"),
        sbatch("-t 5", body="./a $SLURM_ARRAY_TASK_ID $SLURM_JOB_ID $SLURM_CPUS_PER_TASK"),
        sbatch("-a 1-5000", body="./a $SLURM_ARRAY_TASK_ID"),
        sbatch("-a 1-3", body="SLURM_ARRAY_TASK_ID=2\n./a $SLURM_ARRAY_TASK_ID"),
        bsub("-W 5", body="./a $LSB_JOBINDEX"),
    ],
)
def test_a_variable_whose_twin_would_differ_stays(script):
    assert "HPCGEN" not in keys(script)["script"]


def test_torchrun_keeps_its_own_default_of_one_worker():
    assert keys(sbatch("--gres=gpu:4", body="torchrun train.py"))["env"]["PET_NPROC_PER_NODE"] is None


@pytest.mark.parametrize(
    "body",
    [
        "declare -A kept=([a]=1)\ntrap 'echo ${kept[a]}' EXIT",
        'main() { echo 1; }\n(return 0 2>/dev/null)\nif [[ "${BASH_SOURCE[0]}" == "$0" ]]; then main; fi',
        "read SLURM_JOB_NAME <<<1\necho $SLURM_JOB_NAME",
    ],
)
def test_what_holds_at_the_top_of_a_script_still_holds(tmp_path, body):
    path = tmp_path / "job.sh"
    path.write_text(render(imported(sbatch("-J name", body=body))))
    assert subprocess.run(["bash", path], capture_output=True, text=True, cwd=tmp_path).stdout == "1\n"


def test_an_exported_value_may_still_name_what_is_unset():
    script = "#!/bin/bash\n#SBATCH -t 5\nexport A=$SCRATCH/a\nexport B=$A:$HOME:$B\n./a\n"
    assert keys(script)["env"] | {"OMP_NUM_THREADS": None} == {
        "A": "${SCRATCH-}/a",
        "B": "$A:$HOME:$B",
        "OMP_NUM_THREADS": None,
    }
