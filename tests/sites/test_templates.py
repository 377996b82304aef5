"""A site's own templates."""

import json

import pytest

from hpcgen.admin.checks import check_profile
from hpcgen.spec.documents import read_document
from hpcgen.templating.site_templates import BLOCKS
from tests.support import cli, header, notes, printed, refusal, render, run_script, write_profile

JOB = {"command": "echo step job"}
EXTENDS = '{% extends "script.j2" %}\n'


@pytest.fixture
def site(tmp_path):
    def write(template, parent="slurm", name="site"):
        (tmp_path / name).mkdir(exist_ok=True)
        (tmp_path / name / "script.j2").write_bytes(template.encode())
        return write_profile(tmp_path, f"extends: {parent}\ntemplates: {name}", name)

    return write


def block(name, body):
    return f"{{% block {name} %}}{body}{{% endblock %}}\n"


def test_each_block_runs_in_its_place(site, cluster):
    # None of these ends its line.
    steps = ("site_setup", "environment", "setup", "job", "cleanup")
    template = EXTENDS + "".join(block(name, f"{{{{ super() }}}}echo step after_{name}") for name in steps[:-2])
    template += block("job", "greet {{ name }} {{ nodes }}\n{{ super() }}") + block(
        "cleanup", "{{ super() }}echo step last"
    )
    template += block("runtime", 'greet() { echo "step $1/$2"; }\n{{ super() }}')
    job = JOB | {"name": "$(id);x", "init": "echo step init", "setup": "echo step setup"}
    done = cluster.run(render(job, site(template, cluster.profile)))
    order = [line.split()[1] for line in done.log.splitlines() if line.startswith("step ")]
    assert " ".join(order) == "after_site_setup init after_environment setup after_setup $(id);x/1 job last"
    assert (done.status, len(printed(done.log, "step"))) == (0, 8)


def test_the_blocks_are_those_of_the_built_in_template(site):
    script = render(JOB, site(EXTENDS + "".join(block(name, f"{{{{ super() }}}}# ours: {name}") for name in BLOCKS)))
    assert [line[8:] for line in script.splitlines() if line.startswith("# ours: ")] == [*BLOCKS]


def test_a_child_extends_its_parents_template(site):
    site(EXTENDS + block("header", "{{ super() }}#SBATCH --comment=parent"), name="parent")
    child = site(EXTENDS + block("header", "{{ super() }}{% if gpus_per_node %}#SBATCH --nice{% endif %}"), "parent")
    assert header(JOB | {"gpus": 1}, child)[-2:] == ["--comment=parent", "--nice"]
    assert header(JOB, child)[-1] == "--comment=parent"


def test_a_template_saved_on_windows_gives_the_same_script(site):
    template = EXTENDS + block("site_setup", "\n    echo é\n")
    expected = render(JOB, site(template))
    assert render(JOB, site("\ufeff" + template.replace("\n", "\r\n"))) == expected


@pytest.mark.parametrize(
    ("body", "line", "expected"),
    [
        (block("site_setup", "\n{{ nodez }}"), 3, "'nodez' is undefined\n    The variables are name,"),
        (block("site_setup", "\n\n{% if %}"), 4, "not valid Jinja"),
        (block("site_setup", "{{ nodes | nofilter }}"), 2, "No filter named"),
        (block("site_setup", "\n{{ nodes // gpus_per_node }}"), 3, "by zero"),
        (block("site_setup", "{{ name.__class__.__mro__ }}"), 2, "unsafe"),
        (block("site_setup", '{% include "gone.j2" %}'), 2, "no template named gone.j2"),
        (block("site_setup", '{% include "../site.yaml" %}'), 2, "no template named"),
        (block("set_up", "x"), 2, "no block named `set_up`"),
        ("\n" + block("job", "true"), 3, "would drop what the job has there"),
        ("echo lost\n", 2, "outside a block"),
    ],
)
def test_a_fault_names_the_template_and_its_line(site, tmp_path, body, line, expected):
    message = refusal(JOB, site(EXTENDS + body))
    assert message.startswith(f"{tmp_path}/site/script.j2:{line}: error: ")
    assert expected in message


def test_a_fault_in_an_included_file_names_that_file(site, tmp_path):
    profile = site(EXTENDS + block("site_setup", '{% include "scratch.j2" %}'))
    (tmp_path / "site/scratch.j2").write_text("\n{{ nothing }}")
    assert refusal(JOB, profile).startswith(f"{tmp_path}/site/scratch.j2:2: ")


def test_a_template_must_extend_and_keep_commands_out_of_the_header(site):
    assert "must extend" in refusal(JOB, site("echo hello"))
    assert "only directives" in refusal(JOB, site(EXTENDS + block("header", "module purge\n{{ super() }}")))


def test_check_finds_a_template_that_breaks_the_shell(site):
    (found,) = check_profile(read_document(site(EXTENDS + block("site_setup", "echo (oops"))))
    assert (found.key, found.remedy) == ("templates", "It stops at: echo (oops")


def test_a_command_that_execs_does_not_skip_the_sites_lines(site, tmp_path):
    profile = site(EXTENDS + block("job", "{{ super() }}echo after"))
    assert run_script(render({"command": "exec echo own"}, profile), tmp_path).stdout == b"own\nafter\n"


def test_the_variables_for_the_queue_and_the_memory(site, tmp_path):
    write_profile(tmp_path, "extends: slurm\nqueues: {debug: {partition: short, qos: fast}}", "parent")
    profile = site(
        EXTENDS + block("site_setup", "echo {{ queue }} {{ queue_name }} {{ qos }} {{ memory_mb }}"), "parent"
    )
    assert "echo short debug fast 8192\n" in render(JOB | {"gpus": 2, "memory": "4GB/gpu"}, profile)


@pytest.mark.parametrize(("scheduler", "line"), [("slurm", "#SBATCH --time=10:00:00"), ("lsf", "#BSUB -W 10:00")])
def test_plan_shows_the_time_that_is_submitted(site, tmp_path, scheduler, line):
    profile, job = site(EXTENDS + block("header", "{{ super() }}" + line), scheduler), "walltime: 10m\ncommand: x"
    shown = cli("plan", "-", "-p", profile, "--json", input=job)
    request = json.loads(shown.stdout)["request"]
    assert (request["walltime_seconds"], request["directives"][-1]) == (36000, line)
    assert [each for each in request["directives"] if "10" in each] == [line]
    assert f"{tmp_path}/site/script.j2:2 puts `{line}` in its place" in shown.stderr


def test_a_directive_above_the_jobs_own_is_a_default(site):
    profile = site(EXTENDS + block("header", "#SBATCH --account=general\n{{ super() }}"))
    assert header(JOB, profile)[0] == "--account=general"
    assert [line for line in header(JOB | {"account": "mine"}, profile) if "account" in line] == ["--account=mine"]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--time=soon", "--time"),
        ("--nodes=3", "nodes from 1 to 3"),
        ("--wait", "--wait"),
        ("--gres=gpu:2", "GPUs on a node from 1 to 2"),
    ],
)
def test_a_directive_is_checked_as_a_raw_one_is(site, tmp_path, line, expected):
    profile = site(EXTENDS + block("header", f"{{{{ super() }}}}\n#SBATCH {line}"))
    message = refusal(JOB | {"launcher": "mpi", "gpus": 1}, profile)
    assert (message.startswith(f"{tmp_path}/site/script.j2:3: error"), expected in message) == (True, True), message


def test_a_directive_below_the_header_is_told_of(site):
    assert "has no effect" in notes(JOB, site(EXTENDS + block("site_setup", "\n#SBATCH --nice")))
    assert "obeys" in refusal(
        JOB,
        site(EXTENDS + block("site_setup", "\n#BSUB -x"), "lsf"),
    )


@pytest.mark.parametrize(
    ("body", "place", "expected"),
    [
        ("{{ acount }}", "script.j2:3", "no variable named `acount`"),
        ("{{ name | uper }}", "script.j2:3", "no filter named `uper`"),
        ('{% include "gone.j2" %}', "script.j2:3", "no template named gone.j2"),
        ('{% include "big.j2" %}', "big.j2:2", "no variable named `nodez`"),
    ],
)
def test_check_looks_into_a_branch_that_no_trial_takes(site, tmp_path, body, place, expected):
    profile = site(EXTENDS + block("site_setup", f"{{% set own = 1 %}}{{% if nodes > 99 %}}\n{body}{{% endif %}}"))
    (tmp_path / "site/big.j2").write_text("{{ own }}\n{{ nodez }}")
    [found] = check_profile(read_document(profile))
    assert (str(found.origin), found.code) == (f"{tmp_path}/site/{place}", "bad-template")
    assert expected in found.message


def test_check_finds_a_misspelt_option_in_any_branch_and_in_raw_directives(site, tmp_path):
    profile = site(
        EXTENDS + block("header", "{{ super() }}{% if nodes > 99 %}\n#SBATCH --swiches={{ nodes }}\n{% endif %}")
    )
    profile.write_text(profile.read_text() + "\nslurm: {directives: [--hnit=x]}")
    job = write_profile(tmp_path, "command: x\nslurm: {directives: [--hold, --requeu-x]}", "job")
    found = json.loads(cli("check", "--json", profile, job, "-p", "slurm").stdout)
    assert [(each["file"].removeprefix(f"{tmp_path}/"), each["line"], each["code"]) for each in found] == [
        ("site.yaml", 3, "unknown-option"),
        ("site/script.j2", 3, "unknown-option"),
        ("job.yaml", 2, "unknown-option"),
    ]


def test_another_schedulers_directive_is_told_of(site):
    assert "LSF takes `#SBATCH -x` for a comment" in notes(
        JOB, site(EXTENDS + block("header", "{{ super() }}#SBATCH -x"), "lsf")
    )
