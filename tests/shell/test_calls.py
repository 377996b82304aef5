"""Whether a job's shell calls `launch`, with bash as the judge."""

import subprocess

import pytest

from hpcgen.resolve.shell_text import calls_launch
from tests.support import notes, planned, refusal

CALLS = [
    *["2>/dev/null launch a", "{fd}>/dev/null launch a", "0<<E launch a\nE", "A='b c' launch a", '"launch" a'],
    *["time -p -- launch a", "for ((i = 0; i < 1; i++)) { launch a; }", "cat <<E\n$(launch a)\nE"],
    *["echo $[1<<2]\nlaunch a", "a[1<<2]=3\nlaunch a", "[[ a =~ (a|b)#c ]]; launch a"],
    *["eval launch a", 'eval "b=$HOME; launch a"', "trap 'launch a' EXIT", "source /dev/stdin <<E\nlaunch a\nE"],
    *['retry() { "$@"; }; retry launch a', "run='launch --tasks 1'; $run a", 'run=(launch a); "${run[@]}"'],
    *["${RUN:-launch} a", 'run="launch a"; eval "$run"', "shopt -s expand_aliases\nalias go=launch\ngo a"],
]
TEXTS = [
    *['echo "a\nlaunch b"', "echo a \\\n launch b", "cat <<'E'\n$(launch a)\nE", "cat <<E\na\\\nE\nlaunch b\nE"],
    *["echo launch a", "ls launch a", "launch=1; ((launch++))", "case launch in launch) :;; esac"],
    *["eval 'echo launch a'", "trap 'echo launch failed' ERR", 'say() { echo "$@"; }; say launch a'],
    *["unset -f launch\nlaunch a", "launch() { :; }; launch a"],
]


@pytest.mark.parametrize("text", CALLS + TEXTS)
def test_only_what_bash_would_run_is_a_call(text):
    code = f"exec 9>&1; launch() {{ echo CALLED >&9; }}\n{text}"
    is_called = b"CALLED" in subprocess.run(["bash", "--norc", "-c", code], input=b"", capture_output=True).stdout
    assert calls_launch(text) == calls_launch(text, maybe=True) == is_called == (text in CALLS)


@pytest.mark.parametrize("text", ["retry launch a", "export RUN=launch", "cat >steps <<E\nlaunch a\nE\n. ./steps"])
def test_code_that_is_not_in_sight_may_call_it(text):
    assert (calls_launch(text), calls_launch(text, maybe=True)) == (False, True)


def test_the_word_in_a_message_starts_no_ranks():
    assert "never calls `launch`" in notes({"launcher": "mpi", "script": 'echo "ready to launch now"\n./a'})


@pytest.mark.parametrize(
    "job",
    [{"setup": 'launch() { srun "$@"; }', "script": "launch ./a < b"}, {"shell": "python3", "script": "launch = 3"}],
)
def test_a_launch_that_is_not_hpcgens_is_left_alone(job):
    assert not planned(job | {"tasks_per_node": 2}).plan.launches


@pytest.mark.parametrize("starter", ["timeout 5", "nohup", "env A=1", "exec"])
def test_a_program_cannot_start_it(starter):
    assert "`launch` is a shell function" in refusal({"launcher": "mpi", "script": f"{starter} launch ./a"})
