"""Replacing and dropping modules, under the real Environment Modules and the real Lmod."""

import os
import subprocess

import pytest

from tests.labs.clusters import need
from tests.support import EXAMPLES, HPCGEN, notes, planned, render, run_script, write_profile

SHOW = 'echo "$LOADEDMODULES"'
MODULEFILES = {
    "gcc/13": "",
    "cuda/11": "conflict cuda\nsetenv CUDA_HOME /cuda/11",
    "cuda/12": "conflict cuda\nsetenv CUDA_HOME /cuda/12",
    "cuda/new": "conflict cuda",
    "nccl/2": "prereq cuda",
}


@pytest.fixture(params=["Environment Modules", "Lmod"])
def variables(request, tmp_path):
    """Those of a batch shell that has no `module` function."""
    for name, text in MODULEFILES.items():
        (path := tmp_path / "modules" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"#%Module\n{text}\n")
    home = os.environ.get("HPCGEN_TEST_LMOD", "") if request.param == "Lmod" else "/usr/share/modules"
    need(os.path.exists(f"{home}/init/bash"), f"{request.param} is missing: see docs/development.md")
    return {"MODULEPATH": str(tmp_path / "modules"), "MODULESHOME": home}


@pytest.fixture
def site(tmp_path):
    return write_profile(tmp_path, "extends: slurm\ndefaults: {modules: [gcc/13, cuda/12, nccl/2]}")


@pytest.mark.parametrize(
    ("keys", "loaded"),
    [
        ({}, "gcc/13:cuda/12:nccl/2"),
        ({"modules": "cuda/11"}, "gcc/13:cuda/11:nccl/2"),
        ({"modules": ["-cuda", "-nccl/2"]}, "gcc/13"),
        ({"modules": None, "init": "module load cuda/11"}, "cuda/11"),
        ({"modules": None, "setup": "module load gcc/13"}, "gcc/13"),
        ({"modules": ["-gcc", "-nccl", "-cuda", "cuda/new"], "init": "module load cuda/11"}, "cuda/new"),
        ({"modules": ["-gcc", "-nccl"], "init": "module load cuda/11"}, "cuda/12"),
    ],
)
def test_what_is_loaded(tmp_path, site, variables, keys, loaded):
    result = run_script(render(keys | {"command": SHOW}, site), tmp_path, env=variables)
    assert (result.returncode, result.stdout.decode().strip()) == (0, loaded), result.stderr


def test_module_works_in_the_sites_setup(tmp_path, variables):
    site = write_profile(tmp_path, "extends: slurm\nsetup: module load cuda/11")
    assert run_script(render({"command": "echo $CUDA_HOME"}, site), tmp_path, env=variables).stdout == b"/cuda/11\n"


def test_a_missing_version_stops_the_job_and_does_not_leave_it_another(tmp_path, variables):
    job = {"init": "module load cuda/12", "modules": "cuda/9", "command": "echo ran"}
    result = run_script(render(job), tmp_path, env=variables)
    assert (result.returncode, result.stdout, b"cannot load the module cuda/9" in result.stderr) == (1, b"", True)


def test_the_system_is_found_with_no_variable_to_say_where_it_is(tmp_path, variables):
    need(os.path.exists("/etc/profile.d/modules.sh"), "Environment Modules is missing: install environment-modules")
    script = render({"modules": "cuda/12", "command": "echo $CUDA_HOME"})
    assert run_script(script, tmp_path, env={"MODULEPATH": variables["MODULEPATH"]}).stdout == b"/cuda/12\n"


def test_the_example_modulefile_gives_users_the_sites_profile(tmp_path, variables):
    line = f"source $MODULESHOME/init/bash; module load hpcgen && {' '.join(HPCGEN)} profile show"
    env = os.environ | variables | {"MODULEPATH": str(EXAMPLES / "site/modulefiles"), "HOME": str(tmp_path)}
    shown = subprocess.run(["bash", "-c", line], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert shown.stdout.startswith(f"# Profile {EXAMPLES}/site/profiles/maple.yaml\n"), shown.stderr


@pytest.mark.parametrize(
    ("lower", "upper", "result"),
    [
        ("lib/hdf5/1.14, lib/fftw/3", "lib/hdf5/1.12", "lib/hdf5/1.12, lib/fftw/3"),
        ("bio/bwa", "bio/3d-dna", "bio/bwa, bio/3d-dna"),
        ("cuda, gcc", "cuda/11", "cuda/11, gcc"),
        ("matlab/R2024b", "matlab/R2023a", "matlab/R2023a"),
        ("cuda/12, cudatoolkit/12", "-cuda", "cudatoolkit/12"),
        ("cuda/12, gcc", "-cuda, cuda/11", "gcc, cuda/11"),
        ("gcc", "stack/2023, stack/2024", "gcc, stack/2023, stack/2024"),
    ],
)
def test_which_names_are_one_package(tmp_path, lower, upper, result):
    site = write_profile(tmp_path, f"extends: slurm\ndefaults: {{modules: [{lower}]}}")
    assert ", ".join(planned(f"command: x\nmodules: [{upper}]", site).plan.job.modules) == result


def test_a_drop_that_matches_nothing_is_told_of(site):
    assert "has `cdua` to drop" in notes({"command": "x", "modules": ["-cdua"]}, site)
