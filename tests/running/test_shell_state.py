"""What `setup` does to the shell holds for `command`, with a launcher as without one."""

import pytest

from tests.support import printed, render, run_script, write_profile, write_program

CASES = {
    "nounset": ("set -u", 'echo "[$OUT]"', "", False),
    "errexit off": ("set +e", "false; echo on", "on", True),
    "pipefail off": ("set +o pipefail", "false | true; echo on", "on", True),
    "noglob": ("set -f", "echo /*", "/*", True),
    "noclobber": ("set -C; echo old >file", "echo new >file || cat file", "old", True),
    "shopt": ("shopt -s nullglob", "echo a /none*", "a", True),
    "array": ("A=(--lr '1 2' '')", 'printf "[%s]" "${A[@]}"', "[--lr][1 2][]", True),
    "associative array": ("declare -A A=(['a b']=$'c\\nd')", 'echo "${A[a b]}"', "c\nd", True),
    "integer": ("declare -i N=1", "N+=1; echo $N", "2", True),
    "not exported": ("set +a; A=1; f() { echo f; }", "echo $A; f; printenv A || true", "1\nf", True),
    "IFS": ("IFS=:; A=a:b", "printf '[%s]' $A", "[a][b]", True),
    "ERR trap": ("trap 'echo caught' ERR", "false", "caught", False),
    "EXIT trap": ("trap 'echo bye $?' EXIT", "echo hi; exit 3", "hi\nbye 3", False),
    "signal trap": ("trap 'echo caught' USR1", "kill -USR1 $BASHPID; echo on", "caught\non", True),
    "ignored signal": ("trap '' HUP", "kill -HUP $BASHPID; echo on", "on", True),
}


@pytest.mark.parametrize("keys", [{}, {"launcher": "torch"}, {"checkpoint": {}}], ids=["none", "torch", "checkpoint"])
@pytest.mark.parametrize("case", CASES)
def test_from_a_sourced_file(tmp_path, case, keys):
    setup, command, expected, succeeds = CASES[case]
    (tmp_path / "lib.sh").write_text(setup)
    result = run_script(render({"setup": "source lib.sh", "command": command} | keys, "local"), tmp_path)
    assert (result.stdout.decode().strip(), not result.returncode) == (expected, succeeds), result.stderr


@pytest.mark.parametrize("launcher", ["mpi", "mpich"])
def test_on_other_hosts(cluster, launcher):
    profile = write_profile(cluster.folder, f"extends: {cluster.profile}\nprograms: {{mpich: mpiexec.mpich}}")
    job = {"nodes": 2, "launcher": launcher, "setup": "A=(a 'b c'); set -f", "command": 'echo GOT "${A[1]}" /*'}
    assert printed(cluster.run(render(job, profile)).log, "GOT") == [["b", "c", "/*"]] * 2


def test_a_large_array_that_the_command_does_not_name_is_left_behind(tmp_path):
    job = {"launcher": "torch", "setup": "BIG=({1..50000}); A=(a b)", "command": 'echo "${A[1]}"'}
    assert run_script(render(job, "local"), tmp_path).stdout == b"b\n"
    result = run_script(render(job | {"command": 'echo "${BIG[1]}"'}, "local"), tmp_path)
    assert (result.returncode, result.stdout, b"128 kB" in result.stderr) == (1, b"", True)


def test_tracing_shows_no_variable_that_the_job_does_not_use(tmp_path):
    job = {"launcher": "torch", "setup": "SECRET=(made-up); set -x", "command": "echo hi", "cleanup": "echo $HOME/"}
    log = run_script(render(job, "local"), tmp_path).stderr.decode()
    assert ("+ echo hi" in log, "made-up" in log, "hpcgen_check_paths" in log) == (True, False, False), log


@pytest.mark.parametrize("keys", [{}, {"launcher": "torch"}, {"cleanup": "echo $HPCGEN_ENDING"}], ids=str)
@pytest.mark.parametrize("option", ["allexport", "noglob", "noclobber", "nounset", "errexit"])
def test_an_inherited_option_does_not_change_how_the_job_ends(tmp_path, option, keys):
    write_program(tmp_path, "program", "sleep 100 &\nexit 3")
    env = {"SHELLOPTS": option, "hpcgen_ending": "that of an outer job"}
    done = run_script(render({"command": "program"} | keys, "local"), tmp_path, env=env)
    assert (done.returncode, done.stdout) == (3, b"failed\n" * ("cleanup" in keys)), done.stderr
    assert b"left running" in done.stderr


def test_an_exit_trap_from_code_that_the_job_does_not_show_does_not_replace_the_ending(tmp_path):
    write_program(tmp_path, "activate", "trap 'echo theirs' EXIT")
    done = run_script(render({"venv": ".", "command": "sh -c 'exit 3'"}, "local"), tmp_path)
    assert (done.returncode, done.stdout, b"first failure" in done.stderr) == (3, b"theirs\n", True)


def test_a_command_may_end_in_an_escaped_space(tmp_path):
    done = run_script(render({"launcher": "torch", "command": "echo a\\ "}, "local"), tmp_path)
    assert done.stdout == b"a \n"
