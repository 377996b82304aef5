"""`cleanup` removes nothing that it was not meant to, and knows how the job ended."""

import subprocess

import pytest

from tests.labs.clusters import wait_until
from tests.support import printed, render, run_script, write_profile

ENDING = 'echo "ENDING $? $HPCGEN_STATUS $HPCGEN_ENDING"'
# Later ranks take longer: the first to leave must not end the others.
SAVER = """#!/bin/bash
trap 'trap "" TERM INT; sleep $HPCGEN_RANK.5; echo model >saved.$HPCGEN_RANK; exit' TERM INT
touch up.$HPCGEN_RANK
while :; do sleep 0.1; done
"""


def run(folder, job, profile="local", *arguments):
    result = run_script(render(job, profile), folder, *arguments)
    return result.returncode, result.stdout.decode(), result.stderr.decode()


@pytest.mark.parametrize("failure", ["false", "exit 0", "kill $BASHPID", "exec true"])
def test_it_is_skipped_unless_setup_has_finished(tmp_path, failure):
    (tmp_path / "input.dat").touch()
    job = {"setup": f"{failure}\nmkdir scratch && cd scratch", "command": "true", "cleanup": "rm -f ./*.dat"}
    assert "cleanup is skipped" in run(tmp_path, job)[2]
    assert (tmp_path / "input.dat").exists()


@pytest.mark.parametrize("strict", [True, False])
@pytest.mark.parametrize(
    "line",
    [
        'rm -r "$OUT"/*',
        "rm -r $OUT/*",
        'rm -r "${OUT}/a"',
        'rm -r "${OUT%/}"/*',
        "rm $OUT*",
        'rm -r "$OUT-old"/*',
        'rm -r "/scratch/$OUT"',
        'rm -r "${PARTS[1]}"/*',
        'rm -r "$1"/*',
        'rm --into="$OUT/a"',
        'D=$OUT/a; rm -r "$D"',
        'for file in "$OUT"/*; do rm "$file"; done',
        'rm -r "it\'s" $OUT/* "it\'s"',
        'cd "$OUT"; rm ./*',
        "find $OUT -delete",
        "cp a b $OUT",
        "tidy",
        "source ./tidy.sh",
        "ls $OUT/* | rm",
        "eval 'rm $OUT/*'",
    ],
)
def test_an_empty_variable_in_a_path_stops_it(tmp_path, line, strict):
    (tmp_path / "tidy.sh").write_text("rm -r $OUT/*\n")
    harmless = "".join(f"{name}() {{ echo RAN; }}; " for name in ("rm", "find", "cp"))
    setup = f'{harmless}tidy() {{ rm -r "$OUT"/*; }}; PARTS=(a)' + "; OUT=" * strict
    status, output, log = run(tmp_path, {"setup": setup, "command": "true", "cleanup": line, "strict": strict})
    assert (status, output) == (int(strict), ""), log
    assert "is unset or empty in: " in log


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ('echo "note: $NO." a$NO/b', "note: . a/b"),
        ('echo "${NO-}/a" "${NO:-/tmp}/a" ${NO:+$NO/a}', "/a /tmp/a"),
        ("echo '$NO/a' \\$NO/a \"\\$NO/a\"", "$NO/a $NO/a $NO/a"),
        ('[[ -z $NO ]] || echo "$NO"/*', ""),
        ('for part in a; do echo "$part/b"; done', "a/b"),
        ('echo "$(for part in a; do echo "$part/b"; done)"', "a/b"),
        ("cat <<'END'\n$NO/a\nEND", "$NO/a"),
        ('NOT=a; echo "$NOT/b $NO"', "a/b"),
        ('[[ ab =~ a(b) ]] && echo "$NO${BASH_REMATCH[1]}"; : last; echo "$_"', "b\nlast"),
        ("# only a comment", ""),
    ],
)
def test_other_uses_of_an_empty_variable_do_not(tmp_path, line, expected):
    status, output, log = run(tmp_path, {"command": "true", "cleanup": line})
    assert (status, output.strip()) == (0, expected), log


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("OUT=a", "a/\n"),
        ("declare -A IN=([k]='a b'); OUT=${IN[k]}; exit 3", "a b/\n"),
        ("OUT=a; fail() { false; }; fail", "a/\n"),
        ("OUT=a; trap 'echo theirs' EXIT; false", "theirs\na/\n"),
        ("OUT=a; kill $BASHPID", "a/\n"),
        ("false; OUT=a", ""),
        ("OUT=a; kill -KILL $BASHPID", ""),
    ],
)
def test_it_has_the_scripts_variables_or_stops(tmp_path, script, expected):
    assert run(tmp_path, {"script": script, "cleanup": 'echo "$OUT"/'})[1] == expected


def test_it_has_the_shell_that_setup_left(tmp_path):
    setup = (
        "shopt -s extglob nullglob\nA=(1 '2 3'); umask 027; ulimit -Sn 321; set -u; f() { echo @(none); }; unset HOME"
    )
    cleanup = 'echo "${A[1]} $(umask) $(ulimit -n) [$(f)] ${HOME-gone} [$NEVER] $1"'
    job = {"setup": setup, "command": "A=(); cd /", "cleanup": cleanup}
    assert run(tmp_path, job, "local", "word")[1] == "2 3 0027 321 [] gone [] word\n"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("true", "0 0 done"),
        ("exit 3", "3 3 failed"),
        ("exec sh -c 'exit 4'", "4 4 failed"),
        ("kill 0; sleep 9", "143 143 killed"),
        ("trap 'exit 0' TERM; kill 0; sleep 9", "143 143 killed"),
        ("kill $$; sleep 60", "143 143 killed"),
    ],
)
def test_it_knows_how_the_job_ended(tmp_path, command, expected):
    (tmp_path / "job.sh").write_text(render({"command": command, "cleanup": ENDING}, "local"))
    done = subprocess.run(["bash", "job.sh"], cwd=tmp_path, capture_output=True, text=True, start_new_session=True)
    assert (printed(done.stdout, "ENDING"), done.returncode) == ([expected.split()], int(expected.split()[0]))


def test_a_signal_for_the_batch_shell_still_reaches_the_jobs_trap(tmp_path):
    script = "trap 'echo warned; kill $!' USR1; sleep 60 & kill -USR1 $$; wait || true"
    assert run(tmp_path, {"script": script, "cleanup": ENDING})[:2] == (0, "warned\nENDING 0 0 done\n")


def test_a_plain_wait_does_not_wait_for_what_the_job_has_disowned(tmp_path):
    script = "sleep 60 & server=$!; disown; true & wait; kill -0 $server && echo serving"
    assert run(tmp_path, {"script": script, "cleanup": ENDING})[:2] == (0, "serving\nENDING 0 0 done\n")


def test_an_exit_trap_from_setup_runs_after_it(tmp_path):
    (tmp_path / "lib.sh").write_text("""TMP=$(mktemp -d -p .); trap 'echo "theirs $?"; rm -r "$TMP"' EXIT\n""")
    job = {"setup": "source lib.sh", "command": 'echo result >"$TMP/a"; exit 3', "cleanup": 'cat "$TMP/a"'}
    assert run(tmp_path, job)[:2] == (3, "result\ntheirs 3\n")
    assert not list(tmp_path.glob("tmp.*"))


@pytest.mark.parametrize(
    ("before", "own", "after", "expected"),
    [
        ("echo first", "echo own $?; exit 4", "echo last", (4, "first own 0 last")),
        ("exit 5", "echo own $?", "echo last", (5, "own 0")),
        ("echo first", "echo own", "false", (1, "first own")),
        ("echo first", "echo own", "echo last", (0, "first own last")),
    ],
)
def test_a_failure_in_the_sites_or_the_jobs_skips_not_the_other(tmp_path, before, own, after, expected):
    block = f"{{% block cleanup %}}\n{before}\n{{{{ super() }}}}{after}\n{{% endblock %}}\n"
    (tmp_path / "script.j2").write_text(f'{{% extends "script.j2" %}}\n{block}')
    profile = write_profile(tmp_path, "extends: local\ntemplates: .")
    status, output, _ = run(tmp_path, {"command": "true", "cleanup": own}, profile)
    assert (status, " ".join(output.split())) == expected


def test_its_failure_is_the_cause_that_the_log_ends_with(tmp_path):
    log = run(tmp_path, {"command": "true", "cleanup": "cp none /no/such/"})[2]
    assert log.splitlines()[-1].partition("first failure: ")[2].startswith("cleanup on ")


def test_it_can_launch_and_stop_what_setup_has_started(tmp_path):
    job = {"launcher": "torch", "tasks": 2, "setup": "sleep 60 & helper=$!", "script": "launch true"}
    assert run(tmp_path, job | {"cleanup": 'kill "$helper"; launch echo rank'})[:2] == (0, "rank\nrank\n")


@pytest.mark.parametrize("launcher", ["none", "native"])
def test_it_waits_for_a_program_that_saves(cluster, launcher):
    cluster.alone()  # the grace is a few seconds
    if cluster.profile == "pbs":
        cluster.configure(kill_delay=10)
    keys = {"nodes": 2, "launcher": cluster.own_launcher} if launcher == "native" else {}
    saver = cluster.program("saver", SAVER)
    job = {"command": f"{saver}; echo AFTER it", "cleanup": f"{ENDING}; cat saved.* >kept"}
    number = cluster.submit(render(job | keys, cluster.profile))
    ranks = keys.get("nodes", 1)
    wait_until(lambda: len(list(cluster.folder.glob("up.*"))) == ranks, 90)
    cluster.cancel(number)
    log = cluster.wait(number).log
    assert (cluster.folder / "kept").read_text() == "model\n" * ranks, log
    assert [line[2] for line in printed(log, "ENDING")] == ["killed"]


def test_it_still_runs_within_the_grace_if_the_program_never_ends(cluster):
    cluster.alone()
    job = {"command": "trap '' INT TERM; touch up; sleep 100", "cleanup": "touch cleaned"}
    number = cluster.submit(render(job, cluster.profile))
    wait_until((cluster.folder / "up").exists, 90)
    cluster.cancel(number)
    assert "the program is still running" in cluster.wait(number).log
    assert (cluster.folder / "cleaned").exists()


def test_a_combination_of_a_pack_has_its_own_status(tmp_path):
    job = {"sweep": {"status": [3, 0]}, "pack": 2, "command": "exit $status", "cleanup": ENDING}
    done = run_script(render(job, "local"), tmp_path, env={"hpcgen_index": "0"})
    assert (done.returncode, done.stdout) == (3, b"ENDING 3 3 failed\nENDING 0 0 done\n")
    assert b"combination 1 failed" not in done.stderr


@pytest.mark.parametrize("keys", [{"command": "true"}, {"command": "true", "launcher": "torch"}, {"script": "true"}])
@pytest.mark.parametrize(("cleanup", "status"), [("echo first", 0), ("echo first; exit 3", 3)])
def test_an_exit_trap_from_code_that_the_job_does_not_show_runs_after_it(tmp_path, keys, cleanup, status):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/activate").write_text("trap 'echo second' EXIT")
    assert run(tmp_path, {"venv": ".", "cleanup": cleanup} | keys)[:2] == (status, "first\nsecond\n")
