"""`render --vary`."""

import contextlib
import os
import pty
import subprocess
import tracemalloc

import pytest

from hpcgen.cli.vary import write_variants
from hpcgen.errors import HpcgenError
from hpcgen.spec.documents import from_setting
from tests.support import HPCGEN, cli, render

JOB = 'name: solver\nlauncher: mpi\ncommand: ./solver "$@"\n'


@pytest.fixture(autouse=True)
def _job(tmp_path, monkeypatch):
    (tmp_path / "job.yaml").write_text(JOB)
    monkeypatch.chdir(tmp_path)


def vary(*words):
    return cli("render", "job.yaml", "-p", "slurm", "-o", "out/scripts", *words)


def written(folder):
    return {path.name: path.read_text() for path in (folder / "out/scripts").iterdir()}


def test_each_script_is_what_set_gives(tmp_path):
    result = vary("--vary", "nodes=1,2", "--vary", "modules=[a,b], [c]", "--set", "gpus_per_node=2", "--", "x y")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    expected = {}
    for nodes in "12":
        for label, modules in (("a_b", "[a,b]"), ("c", "[c]")):
            settings = list(map(from_setting, ["gpus_per_node=2", f"nodes={nodes}", f"modules={modules}"]))
            expected[f"job-nodes={nodes}-modules={label}.sh"] = render(JOB, settings=settings, arguments=["x y"])
    assert written(tmp_path) == expected
    assert os.access("out/scripts/job-nodes=1-modules=c.sh", os.X_OK)


@pytest.mark.parametrize("more_keys", [0, 9], ids=["labelled", "numbered"])
def test_names_are_safe_and_distinct(tmp_path, more_keys):
    values = ["../../up", "a b", "a/b", "A_b", "é", "ü", "x" * 300, "x" * 301, "$(id)"]
    more = [word for key in range(more_keys) for word in ("--vary", f"env.K{key}={'v' * 40}")]
    assert vary("--vary", f"env.X={','.join(values)}", *more).returncode == 0
    scripts = written(tmp_path)
    assert len({name.lower() for name in scripts}) == len(set(scripts.values())) == len(values)
    assert all(name.isascii() and not set(name) & set(" $()") for name in scripts)


def test_a_refused_combination_changes_nothing(tmp_path):
    refused = ["--vary", "nodes=1,2,0,4"]
    result = vary(*refused)
    assert (result.returncode, "nodes=0; no script was written" in result.stderr) == (1, True)
    assert os.listdir() == ["job.yaml"]

    vary("--vary", "nodes=1,8")
    before = written(tmp_path)
    assert vary(*refused, "--set", "walltime=1h").returncode == 1
    (tmp_path / "out/scripts/job-nodes=2.sh").mkdir()
    assert "in the script's way" in vary("--vary", "nodes=1,2", "--set", "walltime=1h").stderr
    (tmp_path / "out/scripts/job-nodes=2.sh").rmdir()
    assert written(tmp_path) == before

    vary("--vary", "nodes=1,2", "--set", "walltime=1h")
    timed = {name: "--time=" in script for name, script in written(tmp_path).items()}
    assert timed == {"job-nodes=1.sh": True, "job-nodes=2.sh": True, "job-nodes=8.sh": False}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["nodes"], "not a key with values"),
        (["nodes=1,,2"], "not a key with values"),
        (["nodes=1,1"], "the value `1` twice"),
        (["walltime=1h,2h"], "given twice"),
        (["node=1,2"], "Did you mean `nodes`"),
        ([f"env.{key}=0,1,2,3,4,5,6,7,8,9" for key in "ABCDEFG"], "past the limit"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    with pytest.raises(HpcgenError, match=message):
        write_variants("job.yaml", "slurm", ["walltime=3h"], [], False, options, tmp_path / "out")
    assert os.listdir() == ["job.yaml"]


def test_a_file_is_not_taken_for_the_folder(tmp_path):
    result = vary("--vary", "nodes=1", "-o", "job.yaml")
    assert (result.returncode, "cannot write the scripts" in result.stderr) == (1, True)
    assert (tmp_path / "job.yaml").read_text() == JOB


def test_notes_that_differ_only_in_numbers_are_one():
    result = vary("--vary", "array=5,6,7", "--set", "gpus_per_node=1")
    assert result.stderr.count("note") == result.stderr.count("this is one element") == 1


def test_a_note_is_given_once():
    result = vary(
        "--vary", "nodes=1,2,3", "--vary", "gpu.nvlink=no,yes", "--set", "gpus_per_node=1", "--set", "array=5"
    )
    assert result.stderr.count("note") == 2
    assert "in 3 of 6 scripts, first in job-nodes=1-gpu.nvlink=yes.sh" in result.stderr


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    argv = [*HPCGEN, "render", "job.yaml", "-p", "slurm", "--vary", "nodes=1,2", "-o", "out"]
    shown = b""
    with subprocess.Popen(argv, stderr=theirs, env=os.environ | {"TERM": "xterm"}), open(ours, "rb", 0) as terminal:
        os.close(theirs)
        with contextlib.suppress(OSError):  # how a terminal ends
            while block := terminal.read(4096):
                shown += block
    assert b"Writing scripts" in shown


def test_memory_does_not_grow_with_the_scripts(tmp_path):
    def peak(side):
        values = ",".join(map(str, range(1, side + 1)))
        tracemalloc.start()
        write_variants("job.yaml", "slurm", [], [], False, [f"nodes={values}", f"env.A={values}"], tmp_path / "out")
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    peak(2)  # fills the caches
    assert peak(24) - peak(4) < 30 * len(render(JOB))
