"""A built wheel holds the templates and profiles, and renders from any folder."""

import os
import shutil
import subprocess
import sys
import zipfile

import hpcgen
from tests.support import EXAMPLES, ROOT


def test_a_wheel_built_from_the_source_archive(tmp_path):
    source = tmp_path / "source"
    for folder in ("hpcgen", "templates", "profiles"):
        shutil.copytree(ROOT / folder, source / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / file, source)
    subprocess.run([sys.executable, "-m", "build", "--no-isolation", source], check=True, capture_output=True)
    [wheel] = (source / "dist").glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "installed")
        shipped = set(archive.namelist())
    data = (path for folder in ("templates", "profiles") for path in (source / folder).rglob("*") if path.is_file())
    assert {f"hpcgen/{path.relative_to(source)}" for path in data} <= shipped
    shutil.rmtree(source)

    rendered = f"hpcgen.render({str(EXAMPLES / 'mpi.yaml')!r}, 'slurm')"
    code = f"import hpcgen; print(hpcgen.__file__); print({rendered}, end='')"
    env = os.environ | {"PYTHONPATH": str(tmp_path / "installed")}
    origin, script = subprocess.check_output([sys.executable, "-c", code], cwd="/", env=env, text=True).split("\n", 1)
    assert origin.startswith(str(tmp_path))
    assert script == hpcgen.render(EXAMPLES / "mpi.yaml", "slurm")
