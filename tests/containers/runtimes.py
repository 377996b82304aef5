"""Container runtimes for tests, real or stand-in, each with an image that is made of this machine's own files."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.labs.clusters import need
from tests.topology.hosts import write
from tests.training.jobs import PYTHON_PATH, program

# The image sets these, and would win if the script let it.
IMAGE_VARIABLES = {
    "WHERE": "image",
    "CUDA_VISIBLE_DEVICES": "9",
    "OMP_NUM_THREADS": "99",
    "RANK": "99",
    "MASTER_ADDR": "image.invalid",
    "FROM_ENV": "image",
    "FROM_SETUP": "image",
    "PYTHONPATH": "/image",
    "PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin",
}
# With these mounted, the image has this Python and its packages.
PYTHON_MOUNTS = [f"{folder}:{folder}:ro" for folder in dict.fromkeys(["/usr", sys.prefix, sys.base_prefix])]

_TOOLS = """bash sh awk grep sed taskset
    cat cksum cut env mkdir mktemp mv readlink rm seq sleep sort tail timeout touch tr true uname wc"""
_CONTAINERS_CONF = """
[containers]
# Podman's own defaults need CAP_SYS_RESOURCE, and a bridge would change the host's network.
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
netns = "none"
[engine]
cgroup_manager = "cgroupfs"
events_logger = "none"
# crun refuses hosts with both versions of cgroups.
runtime = "runc"
"""


@functools.cache
def _files():
    tools = [shutil.which(tool, path="/usr/bin:/bin") for tool in _TOOLS.split()]
    libraries = re.findall(r"(?<!\S)/\S+(?= \()", subprocess.check_output(["ldd", *tools], text=True))
    return {*tools, *libraries}


def root_file_system(root):
    for folder in ("usr/bin", "usr/lib", "usr/lib64", "etc", "proc", "sys", "dev", "tmp", "var/tmp", "root"):
        (root / folder).mkdir(parents=True)
    for name in ("bin", "lib", "lib64"):
        (root / name).symlink_to(f"usr/{name}")
    for file in _files():
        (root / file[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, root / file[1:])
    write(root / "etc/passwd", "root:x:0:0::/root:/bin/sh")
    write(root / "etc/group", "root:x:0:")
    return root


def stand_in(folder, runtime, **variables):
    """The job's `container`. The program goes into FOLDER/bin."""
    name = "srun" if runtime == "pyxis" else runtime
    program(folder, name, f'exec {sys.executable} -S {Path(__file__).with_name("stand_in.py")} {name} "$@"')
    write(folder / "image.json", json.dumps(IMAGE_VARIABLES | variables))
    return {"runtime": runtime, "image": str(folder / "image.json")}


def recorded(folder):
    return json.loads((folder / "runtime.json").read_text())


def _build(folder):
    """Makes FOLDER/image, as a sandbox: packing it would take a second."""
    exports = "\n".join(f"export {name}={value}" for name, value in IMAGE_VARIABLES.items())
    root = root_file_system(folder / "root")
    write(folder / "image.def", f"Bootstrap: localimage\nFrom: {root}\n%environment\n{exports}")
    _apptainer("build", "--sandbox", folder / "image", folder / "image.def")
    return str(folder / "image")


def _apptainer(*words):
    subprocess.run(["apptainer", *words], capture_output=True, text=True, check=True)


@functools.cache
def _apptainer_problem():
    if not shutil.which("apptainer"):
        return "it is missing: install it from conda-forge"
    with tempfile.TemporaryDirectory() as folder:
        try:
            _apptainer("exec", "--no-privs", _build(Path(folder)), "true")
        except subprocess.CalledProcessError as error:
            return error.stderr or str(error)
    return ""


def apptainer(folder, runtime="apptainer"):
    need(not _apptainer_problem(), f"Apptainer does not work here: {_apptainer_problem()}")
    program(folder, runtime, f'exec {Path(shutil.which("apptainer")).with_name(runtime)} "$@"')
    # For root it would ask for every capability, which root in a container does not have.
    return {"runtime": runtime, "image": _build(folder), "args": ["--no-privs"]}


class Podman:
    """The real one, with a store of its own."""

    def __init__(self, folder):
        need(shutil.which("podman") and shutil.which("runc"), "podman or runc is missing: install both")
        write(folder / "containers.conf", _CONTAINERS_CONF)
        store = f"--root {folder}/store --runroot {folder}/run --tmpdir {folder}/tmp --storage-driver vfs"
        self.code = f'CONTAINERS_CONF={folder}/containers.conf exec {shutil.which("podman")} {store} "$@"'
        subprocess.run(["tar", "-C", root_file_system(folder / "root"), "-cf", folder / "image.tar", "."], check=True)
        changes = [f"--change=ENV={name}={value}" for name, value in IMAGE_VARIABLES.items()]
        for words in (
            ["import", *changes, "--change=ENTRYPOINT=/absent", folder / "image.tar", "localhost/lab"],
            ["run", "--rm", "--pull=never", "--cpus=1", "--cpuset-mems=0", "--entrypoint=true", "localhost/lab"],
        ):
            done = self.command(*words)
            need(done.returncode == 0, f"podman does not work here: {done.stderr}")

    def command(self, *words):
        env = os.environ | {"PATH": PYTHON_PATH}
        return subprocess.run(["bash", "-c", self.code, "-", *words], env=env, capture_output=True, text=True)

    def install(self, folder):
        program(folder, "podman", self.code)
        return {"runtime": "podman", "image": "localhost/lab", "args": ["--pull=never"]}

    def containers(self):
        return self.command("ps", "--all", "--quiet").stdout.split()
