"""`snapshot: true`."""

import shutil
import subprocess
import sys

import pytest

from hpcgen.errors import BadValue
from hpcgen.lifecycle import snapshots
from tests.containers.runtimes import apptainer
from tests.lifecycle.conftest import GIT_IDENTITY
from tests.topology.hosts import write

WAITS = "until [[ -e $GO ]]; do sleep 0.1; done"


def git(folder, *words):
    return subprocess.run(["git", "-C", folder, *words], env=GIT_IDENTITY, check=True, capture_output=True, text=True)


def checkout(folder, files):
    for name, text in files.items():
        write(folder / name, text)
    for words in (["init"], ["add", "."], ["commit", "-m", "Start", "--allow-empty"]):
        git(folder, *words)


def run_after_edits(user, edits, *words, **keys):
    """The log of a job whose files are edited before it reads any."""
    go = user.folder.parent / "go"
    id = user.submit(user.job(snapshot=True, init=f"GO={go}; {WAITS}", **keys), *words)
    for name, text in edits.items():
        write(user.folder / name, text)
    go.touch()
    records = user.await_end(id)
    print(log := user.hpcgen("logs", id).stdout)
    assert {record["state"] for record in records} == {"done"}
    return log


def test_ranks_read_the_files_as_they_were_and_share_what_git_ignores(user):
    checkout(
        user.folder, {"kept": "old", "changed": "old", "gone": "old", ".gitignore": "data\n/out/\n", "data/a": "old"}
    )
    write(user.folder / "changed", "dirty")
    write(user.folder / "new file", "new")
    (user.folder / "gone").unlink()
    command = "test ! -e gone; mkdir -p out; echo $(cat kept changed 'new file' data/a) >out/$HPCGEN_RANK"
    edits = dict.fromkeys(["kept", "changed", "new file", "data/a"], "edited")
    log = run_after_edits(user, edits, nodes=2, launcher=user.cluster.own_launcher, command=command)
    assert [(user.folder / f"out/{rank}").read_text() for rank in "01"] == ["old dirty new edited\n"] * 2
    assert f"a copy of commit {git(user.folder, 'rev-parse', 'HEAD').stdout.strip()}, dirty" in log


@pytest.mark.parametrize("keys", [{}, {"array": "1-2", "farm": True}, {"sweep": {"a": [1, 2]}, "pack": 2}])
def test_results_in_any_other_place_reach_the_checkout_and_replace_nothing(lsf_user, keys):
    checkout(lsf_user.folder, {"notes": "old"})
    command = "mkdir -p 'a b/c'; for file in result 'a b/c/deep' notes taken; do echo job >\"$file\"; done"
    log = run_after_edits(lsf_user, {"taken": "mine"}, command=command, **keys)
    texts = [(lsf_user.folder / name).read_text().strip() for name in ("result", "a b/c/deep", "notes", "taken")]
    assert texts == ["job", "job", "old", "mine"]
    [copy] = lsf_user.folder.glob(".hpcgen/snapshots-*/*/code")
    assert ((copy / "taken").read_text(), f"only in {copy}: notes taken" in log) == ("job\n", True)


@pytest.mark.parametrize("ignored", ["", "model"])
def test_a_later_jobs_result_takes_the_place_of_an_earlier_ones_whose_copy_keeps_it(lsf_user, ignored):
    checkout(lsf_user.folder, {".gitignore": ignored})
    for word in ("first", "second"):
        command = f"echo {word} >draft && mv draft model && ln -sf {word} latest"
        id = lsf_user.submit(lsf_user.job(snapshot=True, command=command), "--wait")
    assert ((lsf_user.folder / "model").read_text(), (lsf_user.folder / "latest").readlink().name) == (
        "second\n",
        "second",
    )
    assert "now in the checkout too: latest model\n" in lsf_user.hpcgen("logs", id).stdout
    copies = lsf_user.folder.glob(".hpcgen/snapshots-*/*/code/model")
    assert sorted(path.read_text() for path in copies) == ["first\n", "second\n"]


def test_a_job_of_another_submit_gets_the_results_of_those_that_it_waits_for(lsf_user):
    checkout(lsf_user.folder, {"data": "stale"})
    go = lsf_user.folder.parent / "go"
    steps = [f"GO={go}; {WAITS}; echo fresh >data", "mkdir out; echo more >out/b", "echo got $(cat data out/b)"]
    ids = []
    for step in steps:
        ids.append(lsf_user.submit(lsf_user.job(snapshot=True, command=step, after=ids[-1:])))
    go.touch()
    lsf_user.await_end(ids[-1])
    log = lsf_user.hpcgen("logs", ids[-1]).stdout
    assert ("got fresh more" in log, "nothing is left in the copy" in log) == (True, True)


def test_one_that_waits_for_a_job_in_the_checkout_earns_a_note(lsf_user):
    checkout(lsf_user.folder, {})
    files = lsf_user.job("a.yaml", command="true"), lsf_user.job("b.yaml", snapshot=True, command="true")
    assert "a runs in the checkout" in lsf_user.hpcgen("submit", *files, "--chain", "--dry-run").stderr


def test_also_from_a_job_that_is_cancelled(user):
    checkout(user.folder, {".gitignore": "events", "events": ""})
    id = user.submit(user.job(snapshot=True, command="echo half >result; echo up 1 >>events; sleep 100"))
    user.await_events("up", 1)
    user.hpcgen("cancel", id)
    user.await_end(id)
    assert (user.folder / "result").read_text() == "half\n"


@pytest.mark.parametrize("kind", ["path", "finder"])
def test_an_editable_install_imports_the_copy(lsf_user, kind):
    folder = lsf_user.folder
    checkout(folder, {"src/mine/__init__.py": "", "src/mine/part.py": "AGE = 'old'", ".gitignore": ".venv"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    [packages] = folder.glob(".venv/lib/*/site-packages")
    # setuptools writes the one for a src/ layout, and the other for a flat one.
    finder = f"""import importlib.util, sys
class Finder:
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name == "mine":
            return importlib.util.spec_from_file_location(name, "{folder}/src/mine/__init__.py")
sys.meta_path.append(Finder)"""
    write(packages / "finder.py", finder)
    write(packages / "mine.pth", {"path": f"{folder}/src", "finder": "import finder"}[kind])
    command = "python -c 'from mine.part import AGE; print(\"it is\", AGE)'"
    assert "it is old" in run_after_edits(lsf_user, {"src/mine/part.py": "AGE = 'new'"}, venv=".venv", command=command)


def test_ranks_in_a_real_container_reach_the_copy_its_links_and_their_logs(lsf_user):
    checkout(lsf_user.folder, {"code": "old", ".gitignore": "data", "data/a": "linked"})
    keys = {"container": apptainer(lsf_user.cluster.bin.parent, "apptainer"), "rank_logs": True}
    run_after_edits(
        lsf_user, {"code": "new"}, command="echo $WHERE $(<code) $(<data/a) >result; echo $(<result)", **keys
    )
    assert "image old linked" in lsf_user.hpcgen("logs", "--rank", "0").stdout
    assert (lsf_user.folder / "result").read_text() == "image old linked\n"


def test_a_job_from_a_subfolder_starts_there_and_links_and_submodules_hold(lsf_user):
    root = lsf_user.folder
    checkout(root / "vendor", {"file": "old"})
    write(root / "runs/here", "old")
    (root / "runs/link").symlink_to(root / "vendor/file")
    checkout(root, {})
    lsf_user.folder = lsf_user.cluster.folder = root / "runs"
    edits = {"here": "new", "../vendor/file": "new"}
    assert "old old old" in run_after_edits(lsf_user, edits, command="echo $(cat here link ../vendor/file)")


def test_resubmit_runs_the_same_copy_unless_it_is_told_otherwise(lsf_user):
    checkout(lsf_user.folder, {"code": "echo ran old >>events", ".gitignore": "events", "events": ""})
    id = lsf_user.submit(lsf_user.job(snapshot=True, command="bash code"), "--wait")
    write(lsf_user.folder / "code", "echo ran new >>events")
    for words in ([], ["--set", "snapshot=false"]):
        done = lsf_user.hpcgen("resubmit", id, "--wait", *words)
        assert (done.returncode, "runs the code as it was" in done.stderr) == (0, not words)
    assert lsf_user.events("ran") == [["new"], ["old"], ["old"]]


def test_a_new_snapshot_has_the_mended_code_and_the_results_so_far(user):
    """The checkout keeps its own `part1`, so the first element's is only in the old copy."""
    first = "echo old >part$1; (($1 == 1)) || { touch lock; exit 1; }"
    checkout(user.folder, {"first": first, "second": "echo got old", "part1": "stale"})
    files = [
        user.job("a.yaml", snapshot=True, array="1-2", command="bash first $HPCGEN_INDEX"),
        user.job("b.yaml", snapshot=True, after="a.yaml", command="bash second"),
    ]
    failed = user.hpcgen("submit", *files, "--wait").stdout.split()[0]
    write(user.folder / "first", "rm lock; echo new >part$1")
    write(user.folder / "second", "echo got $(cat part1 part2) $(find . -name lock) .")
    done = user.hpcgen("resubmit", failed, "--failed", "--new-snapshot", "--wait")
    assert (done.returncode, "as it was" in done.stderr) == (0, False)
    assert "got old new .\n" in user.hpcgen("logs", "b").stdout


def test_a_job_in_the_old_copy_gets_what_was_mended_in_a_new_one(lsf_user):
    checkout(lsf_user.folder, {"first": "false", "part": "stale"})
    mended = lsf_user.folder.parent / "mended"
    files = [
        lsf_user.job("a.yaml", command="bash first"),
        lsf_user.job("b.yaml", command=f"test -e {mended}"),
        lsf_user.job("c.yaml", after=["a.yaml", "b.yaml"], command="echo got $(<part)"),
    ]
    a, b, _ = lsf_user.hpcgen("submit", *files, "--set", "snapshot=true", "--wait").stdout.split()
    write(lsf_user.folder / "first", "echo fresh >part")
    mended.touch()
    for words in ([a, "--new-snapshot"], [b]):
        assert lsf_user.hpcgen("resubmit", *words, "--failed", "--wait").returncode == 0
    assert "got fresh" in lsf_user.hpcgen("logs", "c").stdout


def test_a_copy_that_was_deleted_is_named_with_the_cure(lsf_user):
    checkout(lsf_user.folder, {})
    id = lsf_user.submit(lsf_user.job(snapshot=True, command="true"), "--wait")
    shutil.rmtree(*lsf_user.folder.glob(".hpcgen/snapshots-*"))
    refused = lsf_user.hpcgen("resubmit", id)
    assert (refused.returncode, refused.stdout, "is gone" in refused.stderr) == (1, "", True)
    assert lsf_user.hpcgen("resubmit", id, "--new-snapshot", "--wait").returncode == 0


def test_a_checkout_that_is_too_large_is_refused_with_the_cure(lsf_user):
    checkout(lsf_user.folder, {"weights/model": ""})
    with (lsf_user.folder / "weights/model").open("wb") as file:
        file.truncate(1 << 40)
    done = lsf_user.hpcgen("submit", lsf_user.job(snapshot=True, command="true"))
    assert (done.returncode, done.stdout, "Add `/weights` to .gitignore" in done.stderr) == (1, "", True)
    assert not (lsf_user.folder / ".hpcgen").exists()


def test_or_that_has_too_many_files(tmp_path, monkeypatch):
    checkout(tmp_path, {f"images/{number}": "" for number in range(9)})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(snapshots, "MAX_FILES", 5)
    with pytest.raises(BadValue, match="5 files, mostly with images"):
        snapshots.survey()


@pytest.mark.parametrize(
    ("keys", "expected"), [({}, "Submit from inside one"), ({"workdir": "$HPCGEN_SUBMIT_DIR"}, "leads out of the")]
)
def test_refused(lsf_user, keys, expected):
    done = lsf_user.hpcgen("submit", lsf_user.job(snapshot=True, command="true", **keys))
    assert (done.returncode, done.stdout, expected in done.stderr) == (1, "", True)


def test_a_dry_run_makes_no_copy(lsf_user):
    checkout(lsf_user.folder, {".gitignore": "/results/"})
    lsf_user.submit(lsf_user.job(snapshot=True, command="true"), "--dry-run")
    assert {path.name for path in lsf_user.folder.iterdir()} == {".git", ".gitignore", "job.yaml"}
