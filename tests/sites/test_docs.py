"""The pages for admins, against the product."""

import os
import re
import shutil
from pathlib import Path

from hpcgen.files import PROFILES
from hpcgen.spec import site
from hpcgen.spec.schedulers import BATCH_SYSTEMS
from hpcgen.templating.overrides import VARIABLES
from hpcgen.templating.site_templates import BLOCKS
from tests.support import EXAMPLES, HPCGEN, ROOT, cli, header, planned, render, write_profile

JOB = {"command": "true", "account": "proj42", "launcher": "mpi"}


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def samples(name, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page(name), re.MULTILINE | re.DOTALL)


def test_every_key_block_variable_and_site_is_documented():
    models = (
        site.Site,
        site.Queue,
        site.NodeType,
        site.GpuModel,
        site.Submit,
        *(each.settings for each in BATCH_SYSTEMS),
    )
    names = {*(key for model in models for key in model.model_fields), *BLOCKS, *VARIABLES}
    assert names - {*re.findall(r"`(\w+)`", page("reference/profiles"))} == set()
    assert [
        file.stem
        for file in PROFILES.glob("*.yaml")
        if f"`{file.stem}`" not in page("reference/sites") + page("reference/profiles")
    ] == []


def test_the_example_profile_refuses_as_shown(tmp_path):
    write_profile(tmp_path, samples("reference/profiles", "yaml")[0])
    write_profile(tmp_path, "command: x\nlauncher: mpi\naccount: a", "job")
    command, _, expected = samples("reference/profiles", "console")[0].partition("\n")
    assert cli(*command.split()[2:], cwd=tmp_path).stderr == expected


def test_the_example_template_works(tmp_path):
    (tmp_path / "script.j2").write_text(samples("how-to/adapt-a-site", "jinja")[0])
    profile, job = write_profile(tmp_path, "extends: slurm\ntemplates: ."), JOB | {"nodes": 17, "gpus": 34}
    assert header(job, profile)[-1] == "--switches=1@10"
    assert "echo proj42 used 34 GPUs\n" in render(job, profile)


def test_a_users_files_adapt_a_built_in_site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # away from the checkout's ./profiles
    (folder := Path(os.environ["XDG_CONFIG_HOME"], "hpcgen/profiles")).mkdir(parents=True)
    defaults, correction, _ = samples("how-to/adapt-a-site", "yaml")
    write_profile(folder.parent, defaults, "defaults")
    write_profile(folder, correction, "lumi")
    plan = planned({"command": "true", "gpus": 1}, "lumi").plan
    assert (plan.job.account, plan.site.queues["small-g"].max_walltime) == ("project_42", 2 * 86400)


def test_the_roll_out_guide_shows_the_example_and_its_failure(tmp_path):
    copy = shutil.copytree(EXAMPLES / "site", tmp_path / "site")
    for text in samples("how-to/roll-out", "yaml"):
        assert any(text in path.read_text() for path in copy.rglob("*.yaml"))
    maple = copy / "profiles/maple.yaml"
    maple.write_text(maple.read_text().replace("max_walltime: 4h", "max_walltime: 2h"))
    command, _, expected = samples("how-to/roll-out", "console")[0].partition("\n")
    assert cli(*command.split()[2:], cwd=copy).stdout == expected


def test_the_admin_guide_ends_in_a_default_that_jobs_get(slurm):
    _install, probe, check, selftest, publish = samples("how-to/add-a-cluster", "sh")
    slurm.program("hpcgen", f'#!/bin/sh\nexec {" ".join(HPCGEN)} "$@"\n')
    slurm.program("nvidia-smi", "#!/bin/sh\nexit 9\n")
    slurm.env["XDG_CONFIG_DIRS"] = str(slurm.folder / "xdg")
    additions = f"cat >>site.yaml <<END\n{samples('how-to/add-a-cluster', 'yaml')[0]}END\n"
    publish = publish.replace("sudo ", "").replace("/etc/xdg", "xdg")
    done = slurm.command("bash", "-ec", probe + additions + check + selftest + publish)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Verdict: passed" in done.stdout
    refused = slurm.command("hpcgen", "render", "-", input="command: x\ngpus: 1\n")
    assert "account: this site requires it" in refused.stderr
