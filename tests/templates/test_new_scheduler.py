"""A scheduler is one package and one template: toy/ holds both, for one whose ids look like 7.srv."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support import HPCGEN, ROOT, printed, write_program

TOY = Path(__file__).parent / "toy"
# It runs the script at once, and notes the outcome.
TOYSUB = r"""
    touch jobs
    id=$(($(wc -l <jobs) + 7)).srv
    cat >"$id"
    option() { sed -n "s/^#TOY --$1 //p" "$id"; }
    log=$PWD/$(option log | sed "s/%j/$id/") state=done status=0
    TOY_JOB=$id TOY_HOSTS='localhost 127.0.0.1' bash "$id" &>"$log" || status=$? state=failed
    printf '%s\t%s\t%s\t%s\t%s\n' "$id" "$(option name)" "$state" "$status" "$log" >>jobs
    echo "queued $id"
"""
JOB = """
nodes: 2
tasks_per_node: 2
launcher: torch
command: echo RAN "$HPCGEN_JOB_ID" "$RANK" "$TOY_HOST" "$MASTER_PORT" "$WHERE"
toy: {env: {WHERE: here}}
"""


def test_a_job_runs_on_it_with_no_other_edit(tmp_path):
    package = shutil.copytree(ROOT / "hpcgen", tmp_path / "installed/hpcgen")
    shutil.copytree(TOY, package / "schedulers/toy", ignore=shutil.ignore_patterns("*.j2"))
    shutil.copy(TOY / "toy.j2", package / "templates/schedulers")
    write_program(tmp_path, "toysub", TOYSUB)
    write_program(tmp_path, "toystat", "cat jobs")
    (tmp_path / "job.yaml").write_text(JOB)
    env = os.environ | {"PYTHONPATH": str(package.parent), "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}

    def hpcgen(*words):
        return subprocess.check_output([*HPCGEN, *words, "-p", "toy"], cwd=tmp_path, env=env, text=True)

    assert hpcgen("submit", "job.yaml") == "7.srv\n"
    log = hpcgen("logs", "7.srv")
    port = re.search(r"rendezvous at \S+:(\d+)", log)[1]
    hosts = ["localhost", "localhost", "127.0.0.1", "127.0.0.1"]
    assert printed(log, "RAN") == [["7.srv", str(rank), host, port, "here"] for rank, host in enumerate(hosts)]
    assert hpcgen("submit", "job.yaml", "--set", "after=7.srv", "--set", "command=exit 3") == "8.srv\n"
    assert "\n#TOY --after 7.srv\n" in (tmp_path / "8.srv").read_text()
    records = json.loads(hpcgen("status", "7.srv", "8.srv", "--json"))
    assert [(record["id"], record["state"], record["status"]) for record in records] == [
        ("7.srv", "done", 0),
        ("8.srv", "failed", 3),
    ]
