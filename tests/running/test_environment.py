"""What the user's shell finds, and in which order."""

import subprocess
import sys

import pytest

from tests.support import render, run_script, write_profile, write_program

# Like the real thing, it trips over `set -e`.
MODULE = 'module() { false; [[ $2 != missing ]] && export ORDER="$ORDER $2" OMP_NUM_THREADS=99; }'


def output(folder, job, *arguments, profile="slurm", env=None):
    result = run_script(render(job, profile), folder, *arguments, env=env)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout.decode().strip()


def test_order(tmp_path):
    (tmp_path / "there").mkdir()
    write_program(tmp_path, "conda", """echo 'conda() { false; export ORDER="$ORDER $2"; }'""")
    job = {
        "init": f'ORDER+=" init"; {MODULE}',
        "modules": ["m1", "m2"],
        "conda": "conda",
        "env": {"ORDER": "$ORDER env", "PLACE": "there"},
        "workdir": "$PLACE",
        "setup": 'ORDER+=" setup:${PWD##*/}"',
        "command": ["printenv", "ORDER", "OMP_NUM_THREADS"],
        "cleanup": "echo cleanup",
    }
    profile = write_profile(tmp_path, "extends: slurm\nsetup: ORDER=site")
    assert output(tmp_path, job, profile=profile).split("\n") == [
        "site init m1 m2 conda env setup:there",
        "1",
        "cleanup",
    ]


@pytest.mark.parametrize(
    ("job", "message"),
    [
        ({"init": MODULE, "modules": ["a", "missing"]}, "cannot load the module missing"),
        ({"init": "module() { :; }; MODULE_VERSION=3.2.10", "modules": "a"}, "cannot load the module a"),
        (
            {"init": "conda() { false; }; __conda_activate() { :; }", "conda": "a"},
            "cannot activate the conda environment a",
        ),
        ({"venv": "nowhere"}, "cannot activate the virtual environment nowhere"),
    ],
)
@pytest.mark.parametrize("strict", [True, False])
def test_a_failed_activation_stops_the_job(tmp_path, job, message, strict):
    result = run_script(render(job | {"strict": strict, "command": "echo ran"}), tmp_path)
    assert (result.returncode, result.stdout) == (1, b"")
    assert message in result.stderr.decode()


def test_a_real_venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "my env"], check=True)
    job = {"venv": "~/my env", "workdir": "/", "command": "python -c 'import sys; print(sys.prefix)'"}
    assert output(tmp_path, job) == str(tmp_path / "my env")
    (tmp_path / "my env").rename(tmp_path / "moved")
    assert b"which is gone" in run_script(render(job | {"venv": "~/moved"}), tmp_path).stderr


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("$A/${A}x", "a b/a bx"),
        ("~/x", "HOME/x"),
        ("x~/ ~user", "x~/ ~user"),
        ("$$A $$$A", "$A $a b"),
        ("$(touch bad) `touch bad` ${NO:-$(touch bad)} $A", "$(touch bad) `touch bad` $(touch bad) a b"),
        ("[${NO-}] ${A:-x} ${NO-x} ${NO:-$A/${A}} ${NO:-~/x}", "[] a b x a b/a b HOME/x"),
        ("${NO:-it's \"a\" `b` $$A \\ * c} ${NO:-'$A'} ${NO:-'}", "it's \"a\" `b` $A \\ * c 'a b' '"),
        ("lib:$B", "lib:"),
        ("${A%b} ${A:+c}", "${A%b} ${A:+c}"),
        ("$1 $@ $ \\$A !", "$1 $@ $ \\a b !"),
    ],
)
def test_env_expands_variables_and_nothing_else(tmp_path, value, expected):
    job = {"env": {"A": "a b", "B": value}, "command": ["printenv", "B"]}
    assert output(tmp_path, job) == expected.replace("HOME", str(tmp_path))
    assert not (tmp_path / "bad").exists()


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    "keys",
    [
        {"env": {"A": "$HOME/$SCRATCH"}},
        {"env": {"A": "${NO:-$SCRATCH}"}},
        {"env": {"SCRATCH": None, "A": "a$SCRATCH"}},
        {"env": {"SCRATCH": "", "A": "$SCRATCH/data"}},
        {"workdir": "/tmp/$SCRATCH"},
        {"init": "SCRATCH=", "workdir": "$SCRATCH/"},
        {"venv": "$SCRATCH/env"},
        {"conda": "a$SCRATCH"},
        {"launcher": "srun", "launcher_args": ["--job-name=$SCRATCH"]},
        {"container": {"image": "$SCRATCH/a.sif"}},
        {"container": {"image": "a.sif", "mounts": ["/data/$SCRATCH:/data"]}},
        {"container": {"image": "a.sif", "args": ["--home=$SCRATCH"]}},
    ],
)
def test_an_unset_name_stops_the_job(tmp_path, keys, strict):
    for program in ("srun", "apptainer"):
        write_program(tmp_path, program, "[[ $1 == --mpi=list ]] || echo ran")
    result = run_script(render(keys | {"strict": strict, "command": "echo ran"}), tmp_path)
    assert (bool(result.returncode), result.stdout) == (True, b"")
    assert b"SCRATCH: parameter" in result.stderr


def test_null_unsets(tmp_path):
    assert output(tmp_path, {"env": {"A": None}, "command": "echo ${A-unset}"}, env={"A": "1"}) == "unset"


@pytest.mark.parametrize(
    ("profile", "env"),
    [
        ("slurm", {"SLURM_JOB_ID": "42", "SLURMD_NODENAME": "h1", "SLURM_SUBMIT_DIR": "/usr"}),
        ("lsf", {"LSB_JOBID": "42", "LSB_MCPU_HOSTS": "h1 3 ", "LS_SUBCWD": "/usr"}),
    ],
)
def test_the_jobs_variables_are_there_from_init_on(tmp_path, profile, env):
    init = "printenv HPCGEN_{JOB_ID,JOB_NAME,SUBMIT_DIR,NODES,HOSTS,CPUS_PER_TASK}; pwd; echo ${HPCGEN_INDEX-none}"
    job = {"name": "a", "cpus_per_task": 3, "init": init, "command": "true"}
    shown = output(tmp_path, job, profile=profile, env=env | {"HPCGEN_INDEX": "inherited"})
    assert shown.split() == ["42", "a", "/usr", "1", "h1", "3", "/usr", "none"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, "1 1 1"),
        ({"gpus": 2, "cpus_per_task": 8}, "2 2 8"),
        ({"env": {"OMP_NUM_THREADS": 5}}, "1 1 5"),
        ({"setup": "OMP_NUM_THREADS=6"}, "1 1 6"),
        ({"launcher": "torch", "cpus_per_node": 2, "cpus_per_task": 2}, "1 1 2"),
    ],
)
def test_nproc_and_threads(tmp_path, keys, expected):
    job = {"command": "echo $HPCGEN_NPROC $PET_NPROC_PER_NODE $OMP_NUM_THREADS"} | keys
    env = {"OMP_NUM_THREADS": "64", "CUDA_VISIBLE_DEVICES": "0,1"}
    assert output(tmp_path, job, profile="lsf", env=env) == expected


def test_timeouts_are_set_only_when_named(tmp_path):
    job = {"command": "env | grep TIMEOUT | sort || true"}
    assert output(tmp_path, job) == ""
    assert output(tmp_path, job | {"timeouts": {"process_group": "90s", "heartbeat": "10m"}}).split() == [
        "DEEPSPEED_TIMEOUT=2",
        "HPCGEN_PROCESS_GROUP_TIMEOUT_SEC=90",
        "INSTRUCTLAB_NCCL_TIMEOUT_MS=90000",
        "TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC=600",
    ]


@pytest.mark.parametrize(("given", "expected"), [((), "[a b][]"), (("c",), "[c]")])
def test_arguments_reach_every_shell_key(tmp_path, given, expected):
    job = dict.fromkeys(("init", "setup", "command", "cleanup"), 'printf "[%s]" "$@"')
    assert run_script(render(job, arguments=["a b", ""]), tmp_path, *given).stdout.decode() == expected * 4


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        ({"script": "cat <<END\n  a\nEND\necho 'b\n c'"}, "a\nb\n c"),
        ({"script": "echo a \\\n  b\necho c\\\nd"}, "a b\ncd"),
        ({"script": "shopt -s extglob\ncase ab in @(ab|c)) echo yes;; esac"}, "yes"),
        ({"setup": "return\necho skipped", "command": "echo ran"}, "ran"),
        ({"script": "echo a\nexit\n)notes(", "strict": False}, "a"),
        ({"script": 'main() { echo ran; return; }\n[[ $BASH_SOURCE != "$0" ]] || main'}, "ran"),
        ({"script": 'shopt -s nullglob\n[[ $BASH_SOURCE != "$0" ]] || echo ran'}, "ran"),
        ({"setup": "A=(a b)", "command": 'echo "${A[@]}"', "cleanup": "true"}, "a b"),
        ({"init": "cd /usr", "command": '[[ $PWD == "$HOME" ]] && echo home'}, "home"),
        ({"setup": "shopt -s nullglob\n[[ -f none ]] && echo never", "command": "echo ran"}, "ran"),
        ({"setup": "set -- a b # return", "command": 'echo "$@"'}, "a b"),
        ({"setup": "readonly name=a status=b cpus=c", "command": "echo $name", "cleanup": "echo $status"}, "a\nb"),
        ({"launcher": "mpi", "script": "false && retry launch a\ntype -t launch"}, "function"),
        ({"setup": "cd /usr", "script": "cd /etc", "cleanup": "pwd"}, "/usr"),
        ({"script": "# only a comment", "cleanup": "# only a comment"}, ""),
        ({"script": "echo ${BASH_VERSION-dash} $#", "shell": "/bin/dash"}, "dash 0"),
        ({"command": "echo ${BASH_VERSION-dash} $#", "shell": "dash"}, "dash 0"),
        ({"script": "import sys\nprint(sys.argv[1:])", "shell": sys.executable}, "[]"),
        ({"command": "shopt -q login_shell && echo login", "shell": "bash -l"}, "login"),
        ({"script": "launch echo a", "shell": "/bin/bash -eu", "cleanup": "echo b"}, "a\nb"),
        ({"script": "set -u; IFS=:; launch echo a"}, "a"),
    ],
)
def test_shell_keeps_its_meaning(tmp_path, job, expected):
    assert output(tmp_path, job) == expected


def test_a_job_that_was_submitted_over_ssh_does_not_read_bashrc(tmp_path):
    (tmp_path / ".bashrc").write_text("echo bashrc")
    assert (
        output(tmp_path, {"launcher": "torch", "command": "echo ran"}, profile="lsf", env={"SSH_CLIENT": "x"}) == "ran"
    )
