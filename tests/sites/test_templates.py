"""A site's own templates."""

import pytest

from hpcgen.admin.checks import check_profile
from hpcgen.spec.documents import read_document
from hpcgen.templating.overrides import BLOCKS
from tests.support import header, printed, refusal, render, run_script, write_profile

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
