"""An imported body does what it did."""

import os
import subprocess

import pytest

from hpcgen.errors import HpcgenError
from tests.scripts.helpers import bsub, import_notes, imported, keys, sbatch
from tests.support import render, write_program

FOUR_RANKS = ("-N 2", "--ntasks-per-node=2", "--gres=gpu:2", "-c 4")
LSF_RANKS = ("-n 4", "-R span[ptile=2]", "-gpu num=2")

BODIES = [
    "false\necho goes on\nexit 3",
    'echo "$1|$#|${OMP_NUM_THREADS-unset}"',
    "export OMP_NUM_THREADS=${OMP_NUM_THREADS:-8}\nprintenv OMP_NUM_THREADS",
    "set -euo pipefail\nexport OUT=$SCRATCH/run\necho rm $OUT",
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


def outcomes(folder, script, **variables):
    """What the script prints and returns, and then what its import does."""
    results = []
    for text in (script, render(imported(script))):
        (path := folder / "job").write_text(text)
        path.chmod(0o755)
        env = {"PATH": f"{folder}/bin:{os.environ['PATH']}", "HOME": "/home/a"} | variables
        env |= {"SLURM_JOB_ID": "41", "SLURM_SUBMIT_DIR": str(folder)}
        done = subprocess.run([path, "an argument"], cwd=folder, env=env, capture_output=True, text=True)
        results.append((done.stdout, done.returncode))
        (folder / "made").unlink(missing_ok=True)
    return results


@pytest.mark.parametrize("shebang", ["#!/bin/bash", "#!/bin/sh"])
@pytest.mark.parametrize("body", BODIES, ids=range(len(BODIES)))
def test_the_rendered_script_prints_and_returns_the_same(tmp_path, body, shebang):
    before, after = outcomes(tmp_path, f"{shebang}\n#SBATCH -c 4\n{body}\n")
    # Bash gives 2 for a syntax error in a script, but 1 where it is sourced.
    assert after == before or ("if then" in body and after[0] == before[0] and after[1])


OPTIONS = 'echo "$1 $- $A"; shopt -s | grep glob; set -o | grep -e pipefail -e posix\nfalse | true\nfalse\necho end'


@pytest.mark.parametrize(
    ("shebang", "body"),
    [
        ("/usr/bin/env -S bash -euo pipefail", OPTIONS),
        ("/usr/bin/env -Sbash -e +h", OPTIONS),
        ("/usr/bin/env --split-string=bash -o pipefail -u", OPTIONS),
        ("/usr/bin/env -S bash", OPTIONS),
        ("/usr/bin/env -S bash --posix -O nullglob", OPTIONS),
        ("/usr/bin/env -S -u HOME A=1 bash -e", OPTIONS),
        (" /bin/bash -eu", OPTIONS),
        ("/bin/sh -e", "echo $1; false; echo end"),
        ("/usr/bin/env -S python3 -O", "import sys\nlaunch = 3\nprint(__debug__, sys.argv[1], launch, '$A')"),
        ("/usr/bin/perl -l", 'my $SLURM_JOB_ID = 3; # \nprint "$SLURM_JOB_ID"; print eval q($SLURM_JOB_ID); exit 4'),
    ],
    ids=lambda text: text[:40].partition("\n")[0],
)
def test_an_interpreter_keeps_its_options(tmp_path, shebang, body):
    before, after = outcomes(tmp_path, f"#!{shebang}\n#SBATCH -c 4\n{body}\n", A="0")
    assert before[0]
    assert after == before


def test_a_login_shell_stays_one_beside_other_options():
    job = keys(sbatch("-t 5", shebang="#!/usr/bin/env -S bash -leo pipefail"))
    assert (job["shell"], job["script"]) == ("/bin/bash -l", "set -eo pipefail\n./program\n")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (sbatch("-t 5", shebang="#!/usr/bin/env -S A='b c' bash"), "has quotes or a variable"),
        (sbatch("--signal=B:USR1@60", body="trap save USR1", shebang="#!/bin/zsh"), "no trap gets the warning"),
        (sbatch("-t 5", body="./a || sbatch $0", shebang="#!/bin/tcsh"), "$0 is not the job's script"),
    ],
    ids=range(3),
)
def test_an_interpreter_that_would_do_otherwise_is_refused(script, words):
    with pytest.raises(HpcgenError) as raised:
        imported(script)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("printenv OMP_NUM_THREADS", "3"),
        ("module load blas\nprintenv OMP_NUM_THREADS", "1"),
        ("set -e\nmodule load blas\nprintenv OMP_NUM_THREADS", "1"),
        ("printenv OMP_NUM_THREADS\nexport OMP_NUM_THREADS=2", "3"),
        ("export A=$OMP_NUM_THREADS\nexport OMP_NUM_THREADS=2\nprintenv A", "3"),
        ("module load missing || :\nconda activate missing\necho on", "on"),
        ("timeout 9 launch own", "own"),
        ("run=launch\n$run own", "own"),
    ],
)
def test_what_the_script_found_around_it_is_still_there(tmp_path, body, found):
    write_program(tmp_path, "launch", 'echo "$1"')
    write_program(tmp_path, "conda", "exit 1")
    module = {"BASH_FUNC_module%%": "() { [[ $2 == blas ]] && export OMP_NUM_THREADS=1; }"}
    assert outcomes(tmp_path, sbatch("-c 4", body=body), OMP_NUM_THREADS="3", **module) == [(f"{found}\n", 0)] * 2


def test_another_shell_stays_the_scripts_shell():
    assert keys(bsub("-W 5", body="module load a\nsetenv A b", shebang="#!/bin/tcsh -f"))["shell"] == "/bin/tcsh -f"
    assert keys("#BSUB -W 5\n./program\n")["shell"] == "/bin/sh"
    assert "modules" not in keys(sbatch("-t 5", body="import os", shebang="#!/usr/bin/env python3"))


def test_a_warning_signal_still_finds_the_trap_of_an_sh_script():
    script = sbatch("--signal=B:USR1@60", body="trap save USR1\n./program &\nwait", shebang="#!/bin/sh -e")
    assert keys(script)["shell"] == "/bin/bash -e"


def test_leading_lines_become_keys_in_a_script_that_stops_at_a_failure():
    body = "set -e\nmodule purge\n# Why.\nmodule load a/1 b\nmodule add c\nconda activate ml\n"
    body += "export A=$HOME/x\ncd run\nmodule load d"
    job = keys(sbatch("-t 5", body=body))
    assert (job["init"], job["modules"], job["conda"]) == ("module purge\n", ["a/1", "b", "c"], "ml")
    assert (job["env"]["A"], job["script"]) == ("$HOME/x", "set -e\ncd run\nmodule load d\n")
    assert (
        keys(sbatch("-t 5", body='. "$HOME/my env/bin/activate"\n./a', shebang="#!/bin/bash -e"))["venv"]
        == "$HOME/my env"
    )


@pytest.mark.parametrize(
    "body",
    [
        "cd x\nmodule load a",
        "conda activate a\n./program\nconda deactivate",
        "module load $WHICH",
        "module load a || exit",
        "module load a 2>/dev/null",
        "if true; then\nmodule load a\nfi",
        "source ~/miniconda3/bin/activate",
        "module purge\n./program",
    ],
)
def test_other_lines_stay_where_they_are(body):
    assert keys(sbatch("-t 5", body=body, shebang="#!/bin/bash -e"))["script"] == f"{body}\n"


def test_comments_above_the_body_move_to_the_top():
    script = "#!/bin/bash\n# Written for the solver.\n\n# the queue\n#BSUB -q gpu\n\n# Runs it.\n./program\n"
    assert imported(script).startswith("# Written for the solver.\n\nname: old\n")
    assert keys(script)["script"] == "# Runs it.\n./program\n"


def test_one_plain_launch_gets_a_launcher_for_other_schedulers():
    job = keys(sbatch(*FOUR_RANKS, body='srun -n $SLURM_NTASKS -c4 --mpi=pmix ./solver "a b" $HOME/in'))
    assert (job["launcher"], job["bind"], job["gpu"]) == ("mpi", "none", {"visible": "all"})
    assert job["script"] == 'launch ./solver "a b" $HOME/in\n'
    assert job["slurm"] == {"launcher": "none", "setup": 'launch() { srun -n $SLURM_NTASKS -c4 --mpi=pmix "$@"; }\n'}


def test_a_launch_among_other_steps_becomes_launch():
    body = "in=$(ls)\nmodule load openmpi\n{} ./solver $in > log\necho done\n"
    job = keys(bsub(*LSF_RANKS, body=body.format("mpirun -np 4")))
    assert (job["launcher"], job["script"]) == ("openmpi", body.format("launch"))


@pytest.mark.parametrize(
    "body",
    [
        "srun ./a\nsrun ./b",
        "srun -n 1 ./a",
        "srun --cpu-bind=map_cpu:1,9 ./a",
        "srun ./a < input",
        "exec < input\nsrun ./a",
        "srun $OPTIONS ./a",
        "OPTIONS=--overlap\nsrun $OPTIONS ./a",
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
        "if ! (return 0 2>/dev/null); then echo 1; fi",
        "read SLURM_JOB_NAME <<<1\necho $SLURM_JOB_NAME",
    ],
)
def test_what_holds_at_the_top_of_a_script_still_holds(tmp_path, body):
    path = tmp_path / "job.sh"
    path.write_text(render(imported(sbatch("-J name", body=body))))
    assert subprocess.run(["bash", path], capture_output=True, text=True, cwd=tmp_path).stdout == "1\n"


def test_an_exported_value_may_still_name_what_is_unset():
    script = "#!/bin/bash\n#SBATCH -t 5\nexport A=$SCRATCH/a\nexport B=$A:$HOME:$B\n./a\n"
    assert keys(script)["env"] == {"A": "${SCRATCH-}/a", "B": "$A:$HOME:$B", "OMP_NUM_THREADS": "$OMP_NUM_THREADS"}
