"""Finding, layering, checking and showing profiles."""

import json
import os
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.admin.checks import check_profile
from hpcgen.admin.showing import show
from hpcgen.errors import HpcgenError
from hpcgen.files import PROFILES
from hpcgen.spec import profile_files
from hpcgen.spec.documents import parse_document, read_document
from hpcgen.spec.profiles import load_profile
from hpcgen.spec.writing import entry
from tests.support import cli, header, planned, render, write_profile

JOB = {"command": "./solver"}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCGEN_PROFILE_PATH", str(tmp_path))
    return tmp_path


def findings(path):
    return "\n".join(map(str, check_profile(read_document(path))))


def test_names_are_looked_up_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HPCGEN_PROFILE_PATH", str(tmp_path / "listed"))
    places = ["{XDG_CONFIG_DIRS}/hpcgen/profiles", "{XDG_CONFIG_HOME}/hpcgen/profiles", "profiles", "listed"]
    for place in (place.format_map(os.environ) for place in places):
        os.makedirs(place)
        write_profile(place, f"extends: slurm\ndescription: {place}", "lumi")
        assert load_profile("lumi").site.description == place


def test_a_file_may_extend_the_profile_that_it_hides(folder):
    write_profile(folder, "extends: lumi\ndefaults: {account: ours}", "lumi")
    assert {"--account=ours", "--partition=small-g"} <= {*header(JOB | {"gpus": 1}, "lumi")}
    assert load_profile("lumi").site.status is None


def test_values_layer_as_parent_profile_queue_job(folder):
    write_profile(
        folder,
        """
        extends: slurm
        setup: echo parent
        max_nodes: 1
        queues: {old: {}, gpu: {max_walltime: 1h}}
        defaults: {modules: [a], account: parent, qos: parent, env: {A: parent, B: parent}}
        """,
        "parent",
    )
    write_profile(
        folder,
        """
        extends: parent
        setup: echo child
        max_nodes: null
        queues: {old: null, gpu: {defaults: {modules: [c], env: {B: queue}}}}
        defaults: {modules: [b], account: child, qos: null}
        """,
    )
    plan = planned(JOB | {"modules": "d", "env": {"C": "job"}}, "site").plan
    assert (plan.job.modules, plan.job.account, plan.job.qos) == (("a", "b", "c", "d"), "child", None)
    assert plan.job.env == {"A": "parent", "B": "queue", "C": "job"}
    assert (plan.site.setup, plan.site.max_nodes) == ("echo parent\necho child", None)
    assert {name: queue.max_walltime for name, queue in plan.site.queues.items()} == {"gpu": 3600}


def test_a_name_with_nothing_after_it_counts(folder):
    write_profile(folder, "extends: lsf\nqueues:\n  all.q:\n  gpu: {max_nodes: 2}\ngpu_models:\n  a100:\n")
    site = load_profile("site").site
    assert ([*site.queues], [*site.gpu_models]) == (["all.q", "gpu"], ["a100"])


def test_a_profile_saved_on_windows_gives_the_same_script(folder):
    text = "extends: lsf\ndescription: Université\nsetup: |\n  a=1\n  b=2\nqueues:\n  gpu:\n"
    write_profile(folder, text)
    expected = render(JOB, "site")
    (folder / "site.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert render(JOB, "site") == expected


def test_only_the_chain_is_read_among_a_thousand(folder, monkeypatch):
    for number in range(1000):
        write_profile(folder, f"extends: {'site7' if number == 500 else 'slurm'}", f"site{number}")
    read = []
    monkeypatch.setattr(profile_files, "read_bytes", lambda path: read.append(path) or Path(path).read_bytes())
    for lister in ("scandir", "listdir"):
        monkeypatch.setattr(os, lister, None)
    render(JOB, "site500")
    assert [os.path.basename(path) for path in read if path.startswith(str(folder))] == ["site500.yaml", "site7.yaml"]


def test_a_cycle_is_spelt_out(folder):
    write_profile(folder, "extends: b", "a")
    write_profile(folder, "description: x\nextends: a", "b")
    with pytest.raises(HpcgenError, match=r"b.yaml:2: .* extend each other: .*a.yaml -> .*b.yaml -> .*a.yaml"):
        load_profile("a")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("extends: slrum", ":1: error: extends: there is no profile named `slrum`\n    Did you mean `slurm`?"),
        ("extends: gone.yaml", ":1: error: extends: there is no file"),
        ("extends: [lsf, slurm]", ":1: error: extends: these parents are for lsf and slurm"),
        ("extends: lsf, slurm", "write `extends: [lsf, slurm]`"),
        ('extends: "a\\0"', "a profile's name"),
        ("extends: lsf\nqueus: {}", ":2: error: queus: unknown key\n    Did you mean `queues`?"),
        (
            "extends: lsf\nqueues:\n  gpu: {walltime: 1h}",
            ":3: error: queues.gpu.walltime: unknown key\n    Write `max_",
        ),
        ("extends: lsf\nqueues: [gpu]", ":2: error: queues: this should be a mapping"),
        ("extends: lsf\nqueues: {a b: {}}", "cannot hold a space"),
        ("extends: lsf\nqueues: {a: {node: big}}", "no node type named `big`"),
        ("extends: lsf\nqueues: {a: {}, b: {aliases: [a]}}", "already names the queue `a`"),
        ("extends: lsf\nqueues: {a: {}}\ndefault_queue: b", ":3: error: default_queue: there is no queue"),
        ("extends: lsf\ndefaults:\n  walltime: 90", ":3: error: walltime: `90` has no unit"),
        ("extends: lsf\nrequire: [acount]", "Did you mean `account`?"),
        ("extends: lsf\nnode_types: {n: {gpus: 2, gpu_cpus: [0-3]}}", "1 entries for 2 GPUs"),
        ("extends: lsf\nslurm: {mpi_plugin: pmix}", "this profile is for lsf"),
        ("extends: lsf\ntemplates: gone", "there is no folder"),
        # These show only once a job is rendered.
        ("extends: slurm\nmpi: blaunch", ":2: error: mpi: a trial job is refused: launcher: Slurm has no blaunch"),
        ("extends: slurm\nslurm: {directives: [hint=x]}", ":2: error: slurm.directives.0: "),
        ("extends: slurm\nsetup: if true; then", ":2: error: setup: bash cannot read"),
        ("extends: slurm\nqueues:\n  a: {max_walltime: 1h}\ndefaults: {walltime: 2h}", ":3: note: queues.a: even the"),
        ("extends: slurm\nqueues:\n  a: {min_nodes: 4, max_nodes: 2}", "even the smallest job is refused"),
    ],
)
def test_a_mistake_is_named_with_its_line(folder, text, expected):
    assert expected in findings(write_profile(folder, text))


def test_check_takes_a_profile_from_a_pipe():
    assert cli("check", "-", input="extends: lsf\nmax_nodes: 2\n").returncode == 0
    refused = cli("check", "-", input="extends: slurm\nmpi: jsrun\n")
    assert (refused.returncode, refused.stderr.split(": ")[:3]) == (1, ["<stdin>:2", "error unsupported", "mpi"])


def test_list_tells_how_far_each_was_tested_and_survives_a_faulty_file(folder):
    write_profile(folder, "extends: lsf\ndescription: '[bold]Ours[/bold]'", "ours")
    write_profile(folder, "extends: nothing", "broken")
    rows = {line.split()[0]: line for line in cli("profile", "list").stdout.splitlines()}
    assert "second-hand; not run there" in rows["dkfz"]
    assert "not run there" in rows["frontier"]
    assert "[bold]Ours[/bold]" in rows["ours"]
    assert str(folder / "ours.yaml") in rows["ours"]
    assert "faulty" in rows["broken"]


def test_show_names_the_file_and_line_of_each_value(folder):
    write_profile(folder, "extends: slurm\nmax_nodes: 8\ndefaults: {modules: [a]}", "parent")
    write_profile(folder, "extends: parent\ndefaults:\n  modules: [b]\nmax_nodes: 4", "default")
    shown = cli("profile", "show").stdout
    assert "\nmax_nodes: 4  # default.yaml:4\n" in shown
    assert "\n  modules:\n    - a  # parent.yaml:3\n    - b  # default.yaml:3\n" in shown
    assert "\nscheduler: slurm  # built-in slurm.yaml:" in shown


@pytest.mark.parametrize("file", sorted(PROFILES.glob("*.yaml")), ids=lambda file: file.stem)
def test_what_show_prints_is_the_same_profile(file, tmp_path):
    profile = load_profile(str(file))
    copy = load_profile(str(write_profile(tmp_path, show(profile))))
    assert copy.site == profile.site.model_copy(update={"extends": ()})


TEXT = st.text(" \n\t#:-'\"|>{[,&*é\u2028ab.~", max_size=8) | st.sampled_from(["null", "12:00:00", "<<", "a\n...\n"])


@given(value=TEXT | st.lists(TEXT, max_size=2), comment=TEXT)
def test_written_text_reads_back(value, comment):
    lines = ["top:", *entry("key", value, 1, comment), "next: x"]
    assert parse_document("\n".join(lines).encode(), "").data == {"top": {"key": value}, "next": "x"}


def test_the_schema_takes_the_built_in_profiles_and_no_unknown_key():
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema", "profile").stdout))
    validator.check_schema(validator.schema)
    for file in PROFILES.glob("*.yaml"):
        validator.validate(yaml.safe_load(file.read_text()))
    assert validator.is_valid({"queues": {"gpu": None}, "gpu_models": {"a100": None}, "node_types": {"n": None}})
    for wrong in ({"queus": {}}, {"queues": {"a": {"max_nodes": "x"}}}, {"defaults": {"gpu": {"modes": "x"}}}):
        assert not validator.is_valid(wrong)


@pytest.fixture
def own_folder():
    path = Path(os.environ["XDG_CONFIG_HOME"], "hpcgen/profiles")
    path.mkdir(parents=True)
    return path


def test_a_users_file_goes_on_top_of_one_from_the_sites_module(folder, own_folder):
    write_profile(folder, "extends: slurm\ndefaults: {account: general, qos: low}", "default")
    write_profile(own_folder, "extends: default\ndefaults: {account: proj42}", "default")
    result = cli("render", "-", input="command: a")
    assert ("--account=proj42" in result.stdout, "--qos=low" in result.stdout, result.stderr) == (True, True, "")


@pytest.mark.parametrize(("name", "variables"), [("centre", {}), ("default", {"HPCGEN_PROFILE": "centre"})])
def test_a_users_file_that_is_not_used_is_named(folder, own_folder, name, variables):
    write_profile(folder, "extends: slurm", "centre")
    write_profile(folder, "extends: centre", "default")
    path = write_profile(own_folder, "extends: slurm\ndefaults: {account: proj42}", name)
    assert f"{path}: note: this profile is not used" in cli("render", "-", input="command: a", env=variables).stderr


def test_a_broken_link_among_the_users_files_is_an_error(own_folder):
    (own_folder / "slurm.yaml").symlink_to("moved.yaml")
    assert (
        "slurm.yaml: error: cannot read it"
        in cli("render", "-", "-p", "slurm", input="command: a", cwd=own_folder).stderr
    )
