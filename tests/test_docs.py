"""The docs' links lead somewhere, the reference is complete, and the tutorial shows what hpcgen does."""

import re
import shutil
import textwrap

import pytest

from hpcgen.spec.job import Container, Gpu, JobKeys
from tests.support import EXAMPLES, HPCGEN, ROOT, cli, render

DOCS = ROOT / "docs"
README = ROOT / "README.md"
TUTORIAL = DOCS / "tutorial.md"
PAGES = [README, *sorted(DOCS.rglob("*.md"))]
BLOCK = re.compile(r"^ *```(?P<language>\w*)\n(?P<text>.*?)^ *```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [block for block in BLOCK.finditer(page.read_text()) if block["language"] == language]


def samples(page, language):
    return [textwrap.dedent(block["text"]) for block in blocks(page, language)]


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_their_anchors(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page))
    assert [link for link in links if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    table = README.read_text().partition("## Documentation")[2]
    assert [page for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in table] == []


@pytest.mark.parametrize(("model", "page"), [(JobKeys, "jobs"), (Gpu, "jobs"), (Container, "containers")])
def test_the_reference_names_every_key(model, page):
    text = prose(DOCS / "reference" / f"{page}.md")
    assert [key for key in model.model_fields if f"`{key}`" not in text] == []


def test_the_reference_names_every_command():
    commands = re.findall(r"^│ ([a-z]+)  ", cli("--help").stdout, re.MULTILINE)
    assert "render" in commands
    assert set(commands) - {*re.findall(r"`(\w+)", prose(DOCS / "reference" / "commands.md"))} == set()


@pytest.mark.parametrize(
    "job",
    [
        pytest.param(job, id=f"{page.parent.name}/{page.name}")
        for page in PAGES
        for job in samples(page, "yaml")
        if re.search(r"^(command|script):", job, re.MULTILINE) and not job.startswith("base:")
    ],
)
def test_every_whole_job_renders(job):
    assert "\n#BSUB -J " in render(job, "lsf")
    assert "\n#SBATCH --job-name=" in render(job, "slurm")


def without_release(script):
    return re.sub(r"(Written by hpcgen|Checksum) [\w.+]+", r"\1", script)


def test_the_tutorial_shows_the_jobs_and_their_scripts(request):
    jobs = [EXAMPLES / "one-gpu.yaml", EXAMPLES / "mpi.yaml"]
    assert samples(TUTORIAL, "yaml") == [job.read_text() for job in jobs]
    whole, mpi = (cli("render", job, "-p", "slurm").stdout for job in jobs)
    scripts = [whole, mpi[: mpi.index("\n}\n") + 3]]
    if request.config.getoption("--update-golden"):
        for number, script in enumerate(scripts):
            text, (start, end) = TUTORIAL.read_text(), blocks(TUTORIAL, "bash")[number].span("text")
            TUTORIAL.write_text(text[:start] + script + text[end:])
    shown = samples(TUTORIAL, "bash")
    assert [*map(without_release, shown)] == [*map(without_release, scripts)], "run pytest --update-golden"

    defined, defined_for_mpi = ({*re.findall(r"^(\w+)\(\) ", script, re.MULTILINE)} for script in (whole, mpi))
    explained = {*re.findall(r"`(hpcgen_\w+)`", prose(TUTORIAL))}
    assert defined <= explained <= defined | defined_for_mpi


def test_the_tutorial_shows_the_refusal_and_the_plan():
    command, _, refusal = samples(TUTORIAL, "console")[0].partition("\n")
    assert cli(*command.split()[2:], "-p", "slurm", cwd=EXAMPLES).stderr == refusal
    plan = cli("plan", "mpi.yaml", "-p", "slurm", "--topology", "topologies/four-gpus.txt", cwd=EXAMPLES).stdout
    assert samples(TUTORIAL, "text")[1] in plan


def test_the_tutorials_commands_run_both_jobs(slurm):
    shutil.copytree(EXAMPLES, slurm.folder / "examples")
    slurm.program("hpcgen", f'#!/bin/sh\nexec {" ".join(HPCGEN)} "$@"\n')
    slurm.program("nvidia-smi", "#!/bin/sh\nexit 9\n")
    done = slurm.command("bash", "-eo", "pipefail", "-c", "".join(samples(TUTORIAL, "sh")))
    assert done.returncode == 0, done.stdout + done.stderr
    assert re.search(r"^training on GPU \d$", done.stdout, re.MULTILINE)
    assert re.search(r" one-gpu +done +0 ", done.stdout)
    ranks = re.findall(r"^rank (\d) has GPU (\d)$", done.stdout, re.MULTILINE)
    assert sorted(ranks) == [(str(rank), str(rank % 4)) for rank in range(8)]
