"""`hpcgen plan`."""

import json
import random
from xml.etree import ElementTree

import pytest
import yaml

from tests.support import ROOT, cli
from tests.topology.hosts import EXAMPLES

FOUR, EIGHT = (f"--topology={EXAMPLES / name}.txt" for name in ("four-gpus", "eight-gpus"))
CRAY = ["49-55", "57-63", "17-23", "25-31", "1-7", "9-15", "33-39", "41-47"]
README_COMMAND = "plan examples/mpi.yaml -p lsf --topology examples/topologies/four-gpus.txt --svg"


@pytest.fixture
def plan(command, tmp_path):
    def run(*words, **keys):
        job = {"profile": "slurm", "launcher": "mpi", "command": "./solver"} | keys
        (tmp_path / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
        return command("plan", tmp_path / "job.yaml", *words)

    return run


@pytest.fixture
def answer(plan):
    return lambda *words, **keys: json.loads(plan("--json", *words, **keys).out)


def cpus(answer):
    return [rank["cpus"] for rank in answer["ranks"]]


def lines(text):
    return [" ".join(line.split()) for line in text.splitlines()]


def text_of(svg):
    """What a picture says, which unlike its markup is the same for every version of rich."""
    pieces = (element.text or "" for element in ElementTree.fromstring(svg).findall(".//{*}text"))
    return "".join("".join(pieces).split())


def test_json_gives_each_rank_its_gpu_and_cores_and_says_what_was_assumed(answer):
    found = answer(FOUR, nodes=2, gpus_per_node=4, memory="64GB")
    assert found["ranks"][0] == {"local_rank": 0, "gpus": ["0"], "cpus": "48-63,112-127", "numa": 3}
    assert cpus(found)[1:] == ["32-47,96-111", "16-31,80-95", "0-15,64-79"]
    assert (found["request"]["nodes"], found["request"]["memory_mb_per_node"]) == (2, 65536)
    assert "#SBATCH --gres=gpu:4" in found["request"]["directives"]
    assert "CPU n and CPU n+64 are threads of one core" in found["assumptions"]
    assert (found["notes"], found["array"]) == ([], None)


@pytest.mark.parametrize(
    ("profile", "queue", "published"),
    [
        ("frontier", None, CRAY),
        ("lumi", "standard-g", CRAY),
        ("delta", "gpuA100x4", ["48-63", "32-47", "16-31", "0-15"]),
        ("alps", None, ["0-71", "72-143", "144-215", "216-287"]),
    ],
)
def test_a_sites_profile_gives_its_published_map(answer, profile, queue, published):
    found = answer(profile=profile, queue=queue, account="proj", walltime="10m", gpus_per_node=len(published))
    assert cpus(found) == published


def test_the_picture_puts_each_rank_under_its_gpu(plan):
    shown = lines(plan(EIGHT, gpus_per_node=2).out)
    assert "│ ││ (GPU 2) (GPU 3) ││ ││ GPU 0 GPU 1 │" in shown
    assert any(line.endswith("││ 1 1 1 1 1 1 1 1 │") for line in shown)
    assert "1 1 56-63,184-191 NUMA 3" in shown
    assert "the job gets GPUs 0-1" in shown


def test_with_no_topology_the_node_is_said_to_be_made_up(answer):
    found = answer(gpus_per_node=2, cpus_per_task=4)
    assert (cpus(found), found["ranks"][0]["numa"]) == (["0-3", "4-7"], None)
    assert "the node has 8 CPUs and 2 GPUs" in found["assumptions"]


@pytest.mark.parametrize("keys", [{"bind": "none"}, {"bind": "scheduler"}, {"launcher": "none"}])
def test_no_cores_are_shown_where_the_script_does_not_bind(answer, keys):
    assert set(cpus(answer(FOUR, gpus_per_node=2, **keys))) == {None}


@pytest.mark.parametrize(
    ("keys", "note"),
    [
        ({"gpus_per_node": 4, "tasks_per_node": 3}, "no rank gets GPU 3"),
        ({"gpus_per_node": 2, "exclusive": True}, "leaves 6 of the 8 GPUs on each idle"),
        ({"gpus_per_node": 4, "cpus_per_task": 20}, "ranks 0-3 get some cores that are not next to the GPU"),
        ({"gpus_per_node": 8, "cpus_per_task": 40}, "fewer than the 40 CPUs asked for"),
    ],
)
def test_notes(plan, keys, note):
    status, out, err = plan(EIGHT, "--json", **keys)
    assert (status, note in err, note in str(json.loads(out)["notes"])) == (0, True, True)


def test_the_remedy_for_far_cores_works(plan):
    assert "With `cpus_per_task: 16`, all are." in plan(EIGHT, gpus_per_node=4, cpus_per_task=20).err
    assert plan(EIGHT, gpus_per_node=4, cpus_per_task=16).err == ""


def test_a_gpu_with_no_known_cores_is_not_given_any(plan, tmp_path):
    (tmp_path / "blank").write_text(
        "\tGPU0\tGPU1\tCPU Affinity\tNUMA Affinity\nGPU0\tX\tSYS\t\tN/A\nGPU1\tSYS\tX\t\tN/A\n"
    )
    _, out, err = plan("--topology", tmp_path / "blank", "--json", gpus_per_node=2)
    assert cpus(json.loads(out)) == [None, None]
    assert "no cores are shown" in err


def test_a_local_job_holds_the_gpus_that_it_would_inherit(answer, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    ranks = answer(FOUR, profile="local")["ranks"]
    assert [(rank["gpus"], rank["numa"]) for rank in ranks] == [(["3"], 0), (["1"], 2)]


def test_the_job_may_come_from_stdin_with_options_and_arguments():
    words = ["-p", "lsf", "--set", "gpus_per_node=2", "--json", "--", "--svg"]
    found = json.loads(cli("plan", "-", *words, input="launcher: mpi\ncommand: ./solver").stdout)
    assert (found["profile"], len(found["ranks"])) == ("lsf", 2)


def test_a_sweep_lists_each_index_with_its_values(plan, answer):
    keys = {"sweep": {"lr": ["0.1", "[bold]\x1b[2J"], "seed": [1, 2]}, "array": "1,2%1"}
    assert lines(plan(**keys).out)[-4:] == [
        "Array 2 elements, at most 1 at once: HPCGEN_INDEX 1,2",
        "Index Values",
        "1 lr=0.1 seed=2",
        r"2 lr=$'[bold]\033[2J' seed=1",
    ]
    assert answer(**keys)["array"]["runs"][0] == {"index": 1, "values": {"lr": "0.1", "seed": "2"}}


def test_a_packed_index_has_several_combinations(plan):
    assert lines(plan(sweep={"x": list("abc")}, pack=2).out)[-3:] == ["0 0 x=a", "0 1 x=b", "1 2 x=c"]


@pytest.mark.parametrize("value", ["a", "a" * 50_000], ids=["short", "long"])
def test_the_listing_of_a_huge_sweep_is_bounded(plan, value):
    keys = {"sweep": {"text": [value]} | {name: list(range(1000)) for name in "abc"}, "pack": 10**6}
    out = plan(**keys).out
    assert len(out) < 30_000
    assert "1,000,000,000 combinations" in out
    out = plan("--json", **keys).out
    assert len(out) < 5 << 20
    assert json.loads(out)["array"]["truncated"]


def test_a_users_text_stays_text_in_the_svg(plan, tmp_path):
    _, out, _ = plan("--svg", tmp_path / "plan.svg", "--json", name="<b>&[red]{é}", gpus_per_node=1)
    assert json.loads(out)["name"] == "<b>&[red]{é}"
    assert "Job<b>&[red]{é}," in text_of((tmp_path / "plan.svg").read_bytes())


def test_the_svg_is_xml_whatever_the_values_and_the_names_of_files_hold(command, tmp_path):
    in_values = ["--", "]]>", "<!--", "&", "&#1;", "{}", "\ufffe", "\uffff", "\u202e", "\U0001f600"]
    in_names = in_values + [chr(code) for code in (*range(1, 32), 0x7F, 0x85, 0xDC80, 0xDCFF)]
    chance = random.Random(0)

    def text(pieces):
        return "a" + "".join(chance.choices(pieces, k=8))

    for _ in range(12):
        profile, topology, job = (tmp_path / f"{text(in_names)}.{suffix}" for suffix in ("yaml", "txt", "yml"))
        profile.write_text("extends: slurm")
        topology.write_bytes((EXAMPLES / "four-gpus.txt").read_bytes())
        keys = {"name": text(in_values), "gpus": 1, "sweep": {"x": [text(in_names[:-2])]}, "command": "./a"}
        job.write_text(yaml.safe_dump(keys))
        status, out, err = command("plan", job, "-p", profile, "--topology", topology, "--svg", "-")
        assert status == 0, err
        assert "1node" in text_of(out)


def test_the_readmes_picture_is_current_and_loads_nothing(command, monkeypatch):
    monkeypatch.chdir(ROOT)
    saved, fresh = (ROOT / "docs/plan.svg").read_text(encoding="utf-8"), command(*README_COMMAND.split(), "-").out
    assert text_of(saved) == text_of(fresh), f"run: hpcgen {README_COMMAND} docs/plan.svg"
    assert "48-63,112-127" in text_of(saved)
    for svg in (saved, fresh):
        assert "//" not in svg.replace('xmlns="http://www.w3.org/2000/svg"', "")


@pytest.mark.parametrize(
    ("words", "keys", "message"),
    [
        ([FOUR], {"gpus_per_node": 8}, "this node has 4 GPUs, but the job takes 8"),
        ([FOUR], {"tasks_per_node": 1000}, "this node has 128 CPUs, but the job has 1000 ranks"),
        ([], {"tasks_per_node": 1025}, "cannot be drawn"),
        ([], {"cpus_per_task": 4097}, "cannot be drawn"),
        (["--topology=job.yaml"], {}, "job.yaml:1:"),
        (["--topology=missing"], {}, "missing: error: cannot read it"),
        (["--svg=missing/plan.svg"], {}, "cannot write it"),
        (["--svg=job.yaml"], {}, "would be lost"),
        ([], {"nodez": 2}, "nodez"),
    ],
)
def test_refusals_leave_stdout_empty_and_the_job_whole(plan, monkeypatch, tmp_path, words, keys, message):
    monkeypatch.chdir(tmp_path)
    status, out, err = plan(*words, **keys)
    assert (status, out) == (1, "")
    assert message in err
    assert "./solver" in (tmp_path / "job.yaml").read_text()


@pytest.mark.parametrize("words", [["-", "--topology=-"], ["job.yaml", "--json", "--svg=-"]])
def test_one_stream_cannot_serve_twice(command, words):
    assert command("plan", *words)[:2] == (2, "")
