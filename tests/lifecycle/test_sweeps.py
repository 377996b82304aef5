"""Arrays, sweeps and pack mean the same on both schedulers and on this machine."""

import itertools
import json
import os
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.spec.arrays import parse_array, parse_sweep
from tests.support import EXAMPLES, cli, header, notes, printed, refusal, render

AWKWARD = ["1e-3", "", "a  b", 'it\'s "$HOME" `id` \\ * é #', "two\n#BSUB -q nowhere\n", "-n", "0123"]
RECORD = 'printf "%s\\0" "$text" "$seed" > "ran-$HPCGEN_INDEX-$(mktemp -u XXXXXXXX)"'


def recorded(folder):
    return sorted(tuple(path.read_text().split("\0")[:-1]) for path in folder.glob("ran-*"))


@pytest.mark.parametrize(("pack", "elements"), [(1, 14), (4, 4)])
def test_every_combination_runs_exactly_once(user, pack, elements):
    job = user.job(sweep={"text": AWKWARD, "seed": ["no", "1.10"]}, pack=pack, command=RECORD, output="logs/")
    user.submit(job, "--wait")
    assert recorded(user.folder) == sorted(itertools.product(AWKWARD, ["no", "1.10"]))
    assert len(list(user.folder.glob("logs/*.out"))) == elements


def test_the_index_is_the_users_and_the_limit_holds(user):
    command = 'mkdir alone && echo "index $HPCGEN_INDEX $MASTER_PORT" && sleep 0.3 && rmdir alone'
    done = user.cluster.run(
        render({"array": "0-4:4,7%1", "launcher": "torch", "command": command}, user.cluster.profile)
    )
    indices, ports = zip(*printed(done.log, "index"), strict=True)
    assert (done.status, indices, len(set(ports))) == (0, ("0", "4", "7"), 3), done.log
    assert len(list(user.folder.glob("*.o*"))) == 3


def test_an_index_from_the_command_line_cannot_wrap_around(slurm):
    done = slurm.run(render({"sweep": {"a": [1, 2], "b": [3, 4]}, "command": 'echo "ran $a $b"'}), "--array=3-4")
    assert printed(done.log, "ran") == [["2", "4"]]
    assert "the sweep has no combination 4" in done.log


@pytest.mark.parametrize("pack", [1, 2])
def test_a_sweep_that_is_no_array_runs_nothing(lsf, pack):
    done = lsf.run(render({"sweep": {"a": [1, 2]}, "pack": pack, "command": "echo ran $a"}, "lsf"), "-J", "plain")
    assert (done.status, printed(done.log, "ran")) == (1, [])
    assert "must run as an array" in done.log


def run_here(folder, index, **job):
    (folder / "job.yaml").write_text(json.dumps(job))
    return cli("run", "job.yaml", "--index", index, cwd=folder)


def test_named_combinations_are_not_crossed(tmp_path):
    sweep = [{"text": "a", "seed": 1}, {"seed": 2, "text": "b"}, {"text": "c", "seed": 3}]
    assert run_here(tmp_path, 0, sweep=sweep, pack=5, command=RECORD).returncode == 0
    assert recorded(tmp_path) == [("a", "1"), ("b", "2"), ("c", "3")]


def test_a_failed_combination_fails_its_element_but_not_its_neighbours(tmp_path):
    job = {"command": 'echo "ran $n ${LEFT-clean}"; export LEFT=over; cd /; exit "$n"', "cleanup": 'echo "tidy $n"'}
    result = run_here(tmp_path, 1, sweep={"n": [9, 9, 9, 4, 0, 5]}, pack=3, **job)
    assert result.returncode == 4
    assert result.stdout.split("\n") == ["ran 4 clean", "tidy 4", "ran 0 clean", "tidy 0", "ran 5 clean", "tidy 5", ""]


def test_a_swept_value_beats_defaults_and_activation(tmp_path):
    (tmp_path / "env/bin").mkdir(parents=True)
    (tmp_path / "env/bin/activate").write_text("export MODE=activated")
    sweep = {"OMP_NUM_THREADS": [7], "MODE": ["swept"]}
    result = run_here(tmp_path, 0, sweep=sweep, venv="env", command='echo "$OMP_NUM_THREADS $MODE"')
    assert result.stdout == "7 swept\n", result.stderr


def test_a_cancelled_pack_starts_no_further_combination(user):
    keys = {"command": 'echo "run $n" >> events; sleep 62.5', "cleanup": 'echo "cleanup $n" >> events'}
    job = user.cluster.submit(render({"sweep": {"n": [1, 2]}, "pack": 2, **keys}, user.cluster.profile))
    user.await_events("run", 1)
    user.cluster.cancel(job)
    done = user.cluster.wait(job)
    assert (user.events("run"), user.events("cleanup")) == ([["1"]], [["1"]]), done.log


@settings(max_examples=20)
@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.data())
def test_bash_and_python_number_combinations_alike(sizes, data):
    values = {f"v{axis}": [f"{axis}.{value}" for value in range(size)] for axis, size in enumerate(sizes)}
    expected = list(itertools.product(*values.values()))
    index = data.draw(st.integers(0, len(expected) - 1))
    script = render({"sweep": values, "command": f"echo {' '.join(f'${name}' for name in values)}"})
    environment = os.environ | {"SLURM_ARRAY_TASK_ID": str(index)}
    ran = subprocess.run(["bash", "-c", script], env=environment, capture_output=True, text=True)
    assert tuple(ran.stdout.split()) == tuple(parse_sweep(values).combination(index).values()) == expected[index]


def test_the_script_grows_with_the_values_and_the_suggested_pack_fits():
    job = {"sweep": {name: list(range(10)) for name in "abcde"}, "command": "true"}
    for profile, pack in (("slurm", 100), ("lsf", 100)):
        assert f"`pack: {pack}`" in refusal(job, profile)
        assert "pack:" in refusal(job | {"pack": pack - 1}, profile)
        assert len(render(job | {"pack": pack}, profile)) < len(render({"command": "true"}, profile)) + 3000


@pytest.mark.parametrize(
    ("array", "slurm", "lsf"),
    [
        ("0-99%4", "0-99%4", "[1-100]%4"),
        ("1-1000", "1-1000", "[1-1000]"),
        ([7, "1-5:2"], "7,1-5:2", "[7,1-5:2]"),
        ("0-21:5", "0-20:5", "[1-21:5]"),
    ],
)
def test_each_scheduler_gets_its_own_indices(array, slurm, lsf):
    job = {"name": "a", "array": array, "command": "true"}
    assert f"--array={slurm}" in header(job)
    assert header(job, "lsf")[0].replace('"', "") == f"-J a{lsf}"


@given(st.sets(st.integers(0, 50), min_size=1))
def test_a_list_of_indices_survives_spelling(indices):
    assert set(parse_array(parse_array(list(map(str, indices))).spell()).indices()) == indices


@pytest.mark.parametrize(
    ("keys", "profile", "message"),
    [
        *[({"array": text}, "slurm", "not a list of indices") for text in ("5-1", "1 2", "0-9%0", "0-9:0", "-1", "1,")],
        ({"array": "1-3,3"}, "slurm", "an index twice"),
        ({"array": "%4"}, "slurm", "no indices"),
        ({"array": "0-1000"}, "lsf", "Keep the indices to 999"),
        ({"array": "0-999999999"}, "slurm", "past the limit"),
        ({"pack": 2}, "slurm", "no sweep to pack"),
        ({"sweep": {"a": [1]}, "pack": 2, "checkpoint": {"requeue": 1}}, "slurm", "finished combinations again"),
        ({"sweep": {"a": [1, 2]}, "array": "0-2"}, "slurm", "elements 0 to 1"),
        ({"sweep": {"a": []}}, "slurm", "has no values"),
        ({"sweep": {"learning-rate": [1]}}, "slurm", "not a variable name"),
        ({"sweep": [{"a": 1}, {"b": 1}]}, "slurm", "combinations 1 and 2 differ"),
        ({"sweep": {"a": [1]}, "env": {"a": "2"}}, "slurm", "sets this variable too"),
        ({"sweep": {"CUDA_VISIBLE_DEVICES": [0, 1]}, "gpus": 1}, "slurm", "another job's GPUs"),
        ({"sweep": {"a": [1, 2]}, "lsf": {"directives": ["-J x"]}}, "lsf", "takes away"),
        ({"array": "1-2", "slurm": {"omit": ["--array"]}}, "slurm", "takes away"),
        ({"after": 5, "slurm": {"directives": ["-d singleton"]}}, "slurm", "takes away"),
        ({"checkpoint": {"requeue": 1}, "lsf": {"directives": ["-wa USR1"]}}, "lsf", "takes away"),
    ],
)
def test_refusals(keys, profile, message):
    assert message in refusal({"command": "true", **keys}, profile)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"array": 10}, "write `0-9`"),
        ({"sweep": {"lr": "0.1, 0.2"}}, "write `[0.1, 0.2]`"),
        ({"array": "1-2", "output": "all.log"}, "every array element writes to this one file"),
        ({"output": "runs/%j/log"}, "cannot be made before the job has its id"),
        ({"after": 5, "slurm": {"omit": ["--kill-on-invalid-dep"]}}, "takes away"),
    ],
)
def test_notes(keys, message):
    assert message in notes({"command": "true", **keys})


@pytest.mark.parametrize(
    ("name", "line"), [("array", "working on part 4\n"), ("sweep", "training with lr=1e-4 and seed=2\n")]
)
def test_the_examples_run_here(tmp_path, name, line):
    assert cli("run", EXAMPLES / f"{name}.yaml", "--index", 4, cwd=tmp_path).stdout == line
