"""Docker and podman: one container for the whole job."""

import http.server
import json
import os
import shutil
import signal
import socketserver
import subprocess
import tempfile
import threading
from pathlib import Path

import pytest

from tests.containers.runtimes import PYTHON_MOUNTS, Podman, recorded, stand_in
from tests.containers.test_ranks_inside import AWKWARD, SAVES
from tests.labs.clusters import need, wait_until
from tests.local.test_run import ranks_are_up, run_in_terminal
from tests.support import printed, render, write_profile
from tests.topology.hosts import Host, gpu_uuid, write
from tests.training.jobs import environment, need_launcher, run, started_in
from tests.training.test_timeouts import PATCHED, fake_torch

WAITS = "trap 'sleep 0.5; touch stopped.$RANK; exit' TERM INT; touch up.$RANK; while :; do sleep 0.1; done"
TWO_RANKS = {"launcher": "torch", "tasks": 2}


@pytest.fixture(scope="session")
def podman():
    with tempfile.TemporaryDirectory(prefix="podman-") as folder:  # it refuses a long path
        podman = Podman(Path(folder))
        yield podman
        podman.command("rm", "--all", "--force", "--time=0")


def on_eight_gpus(folder, runtime, gpus, vendor="nvidia", **keys):
    """Two of them on each NUMA node."""
    Host(nodes=4, cores=4, gpus=(0, 0, 1, 1, 2, 2, 3, 3), vendor=vendor).build(folder)
    write(folder / "bin/getconf", "#!/bin/sh\necho 16", executable=True)
    write(folder / "bin/nproc", "#!/bin/sh\necho 16", executable=True)
    profile = write_profile(folder, f"extends: local\nnode_types:\n  desk: {{gpus: 8, gpu_vendor: {vendor}}}\n")
    variable = "CUDA_VISIBLE_DEVICES" if vendor == "nvidia" else "ROCR_VISIBLE_DEVICES"
    job = {"launcher": "torch", "gpu": {"visible": "own"}, "cpus_per_task": 3, "memory": "2GB/task"}
    job |= {"container": stand_in(folder, runtime), "command": f'echo "SEEN $RANK ${variable}"'} | keys
    done = run(folder, job, "-p", profile, hpcgen_root=str(folder), **{variable: gpus})
    assert done.returncode == 0, done.stderr
    return [gpu for _, gpu in printed(done.stdout, "SEEN")], recorded(folder)


def test_docker_gets_the_jobs_gpus_and_the_cores_and_memory_near_them(tmp_path):
    inside, options = on_eight_gpus(tmp_path, "docker", "7,2")
    assert options["gpus"] == [gpu_uuid(7), gpu_uuid(2)]
    assert inside == ["1", "0"]
    assert [options[key] for key in ("cpuset_cpus", "cpuset_mems", "cpus", "memory")] == [
        "4-7,12-15",
        "1,3",
        6,
        "4096m",
    ]
    assert (options["rm"], options["user"]) == (True, f"{os.getuid()}:{os.getgid()}")


def test_podman_gets_each_gpu_as_a_device(tmp_path):
    inside, options = on_eight_gpus(tmp_path, "podman", f"{gpu_uuid(5)[:8]},0")
    assert options["device"] == [f"nvidia.com/gpu={gpu_uuid(number)}" for number in (5, 0)]
    assert inside == [gpu_uuid(5), gpu_uuid(0)]


def test_a_farms_member_gets_only_its_own_gpu_and_cores(tmp_path):
    keys = {"array": "0-0", "farm": True, "launcher": "none", "command": "true"}
    options = on_eight_gpus(tmp_path, "docker", "7,2", **keys)[1]
    assert (options["gpus"], options["cpuset_cpus"]) == ([gpu_uuid(7)], "12-15")


def test_the_user_joins_the_groups_of_amds_devices(tmp_path):
    need(os.getuid() == 0, "only root can give a file to any group")
    for path, group in (("kfd", 993), ("dri/renderD128", 993), ("dri/renderD129", 44), ("dri/card0", 7)):
        write(tmp_path / "dev" / path, "")
        os.chown(tmp_path / "dev" / path, -1, group)
    assert on_eight_gpus(tmp_path, "docker", "3,1", "amd")[1]["group_add"] == ["44", "993"]


def test_amd_gpus_are_named_by_uuid_since_the_container_sees_all(tmp_path):
    inside, options = on_eight_gpus(tmp_path, "docker", "3,1", "amd")
    assert options["device"] == ["/dev/kfd", "/dev/dri"]
    assert inside == ["GPU-fedcba9876543213", "GPU-fedcba9876543211"]


def test_without_binding_no_cpuset_is_asked_for(tmp_path):
    _, options = on_eight_gpus(tmp_path, "podman", "7,2", bind="none")
    assert (options["cpuset_cpus"], options["cpuset_mems"], options["cpus"]) == (None, None, 6)


def test_where_a_cgroup_renumbers_the_gpus_docker_still_gets_the_jobs_own(lsf):
    lsf.configure(renumber_gpus=True)
    lsf.program("nvidia-smi", f"#!/bin/sh\necho '0, {gpu_uuid(3)}, 00000000:C4:00.0'\n")
    job = {"gpus": 1, "container": stand_in(lsf.bin.parent, "docker"), "command": "echo SEEN $CUDA_VISIBLE_DEVICES"}
    done = lsf.run(render(job, "lsf"))
    assert printed(done.log, "SEEN") == [["0"]], done.log
    assert recorded(lsf.folder)["gpus"] == [gpu_uuid(3)]


def test_under_slurm_the_ranks_start_inside_without_srun(slurm):
    job = TWO_RANKS | {"container": stand_in(slurm.bin.parent, "docker"), "command": "echo SEEN $RANK $WHERE"}
    done = slurm.run(render(job, "slurm"))
    assert printed(done.log, "SEEN") == [["0", "image"], ["1", "image"]], done.log


def test_a_missing_folder_is_not_mounted_as_an_empty_one(tmp_path):
    container = stand_in(tmp_path, "docker") | {"mounts": ["data:/data"]}
    done = run(tmp_path, {"container": container, "command": "echo ran"})
    assert (done.returncode, done.stdout) == (1, "")
    assert f"cannot mount {tmp_path}/data, which does not exist" in done.stderr


def test_dockers_own_client_reads_the_options_as_meant(tmp_path):
    """The daemon is the test's: it takes the request to create a container, and refuses it."""
    version = shutil.which("docker") and subprocess.getoutput("docker --version")
    need(version and version.startswith("Docker"), "Docker's client is missing")
    requests = []

    class Daemon(http.server.BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\nApi-Version: 1.44\r\n\r\n")

        def do_POST(self):
            requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.wfile.write(b"HTTP/1.0 500 No\r\n\r\n")

    Host(nodes=2, cores=4, gpus=(0, 0, 1, 1)).build(tmp_path)
    job = {"launcher": "torch", "cpus_per_node": 2, "memory": "1GB", "env": {"TEXT": "a b\nc"}, "command": "true"}
    job["container"] = {"runtime": "docker", "image": "lab", "mounts": [".", "bin:/data:ro"]}
    with tempfile.TemporaryDirectory() as folder, socketserver.UnixStreamServer(f"{folder}/socket", Daemon) as daemon:
        threading.Thread(target=daemon.serve_forever, args=[0.05]).start()
        variables = {"DOCKER_HOST": f"unix://{folder}/socket", "DOCKER_CONFIG": folder, "DOCKER_CONTEXT": ""}
        try:
            done = run(tmp_path, job, CUDA_VISIBLE_DEVICES="3,2", hpcgen_root=str(tmp_path), **variables)
        finally:
            daemon.shutdown()
    assert (done.returncode, len(requests)) == (125, 1), done.stderr
    created, host = requests[0], requests[0]["HostConfig"]
    assert host["DeviceRequests"][0]["DeviceIDs"] == [gpu_uuid(3), gpu_uuid(2)]
    assert (host["CpusetCpus"], host["CpusetMems"], host["Memory"]) == ("4-7", "1", 1 << 30)
    # The client sends the mounts in no fixed order.
    assert set(host["Binds"]) == {f"{tmp_path}:{tmp_path}", f"{tmp_path}/bin:/data:ro"}
    assert {"CUDA_VISIBLE_DEVICES=1,0", "TEXT=a b\nc"} <= set(created["Env"])
    assert (host["AutoRemove"], created["StdinOnce"]) == (True, True)


def test_real_podman_limits_the_container_and_the_jobs_variables_win(tmp_path, podman):
    command = """
        limits=$(cat /sys/fs/cgroup/{cpu.max,memory.max,cpu/cpu.cfs_quota_us,memory/memory.limit_in_bytes} 2>&- || :)
        echo SEEN $RANK $WHERE $OMP_NUM_THREADS $MASTER_ADDR $INSIDE ${limits/ 100000}
        echo "CORES $RANK $(sed -n 's/^Cpus_allowed_list:.//p' /proc/self/status)"
        printf %s "$FROM_ENV" >text"""
    job = TWO_RANKS | {
        "cpus_per_task": 1,
        "memory": "256MB",
        "env": {"FROM_ENV": AWKWARD.replace("$", "$$")},
        "command": command,
    }
    job["container"] = podman.install(tmp_path) | {"setup": "read -r _ || :\nINSIDE=$WHERE"}
    done = run(tmp_path, job)
    quota = min(2, len(os.sched_getaffinity(0))) * 100000
    expected = ["image", "1", "127.0.0.1", "image", str(quota), str(256 << 20)]
    assert printed(done.stdout, "SEEN") == [["0", *expected], ["1", *expected]], done.stderr
    for rank, cores in printed(done.stdout, "CORES"):
        assert f"rank {rank} of 2: GPU none, cores {cores}\n" in done.stderr
    assert "unbound" not in done.stderr
    assert (tmp_path / "text").read_text() == AWKWARD
    assert podman.containers() == []


def test_real_podman_returns_the_status_of_a_rank_that_fails(tmp_path, podman):
    job = TWO_RANKS | {"container": podman.install(tmp_path), "command": "((RANK)) || sleep 600; exit 7"}
    assert run(tmp_path, job).returncode == 7
    assert podman.containers() == []


def test_real_torchrun_and_the_patch_run_in_real_podman(tmp_path, podman):
    need_launcher("torchrun")
    fake_torch(tmp_path / "fake")
    job = {"launcher": "torchrun", "tasks": 2, "timeouts": PATCHED, "command": "echo $(python fake/limits.py) $RANK"}
    done = run(tmp_path, job | {"container": podman.install(tmp_path) | {"mounts": PYTHON_MOUNTS}})
    assert printed(done.stdout, "LIMITS") == [["0:01:30", "0:01:30", rank] for rank in "01"], done.stderr


def test_the_images_own_mpi_starts_the_ranks_in_real_podman(tmp_path, podman, mpi_hello):
    shutil.copy(mpi_hello("openmpi"), tmp_path / "hello")
    container = podman.install(tmp_path) | {"mounts": ["/usr", "/etc/alternatives", "/etc/openmpi"]}
    job = {"launcher": "openmpi", "tasks": 2, "container": container, "command": ["./hello"]}
    done = run(tmp_path, job | {"env": {"OMPI_MCA_btl": "self,vader"}})  # The container has no network.
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("size=2 sum=1") == 2


def test_the_real_container_ends_on_ctrl_c(tmp_path, podman):
    job = TWO_RANKS | {"container": podman.install(tmp_path), "command": WAITS, "cleanup": "touch cleaned"}
    terminal = run_in_terminal(tmp_path, job)
    ranks_are_up(tmp_path)
    terminal.type("\x03")
    assert terminal.status() == 130
    assert (started_in(tmp_path), podman.containers()) == ([], [])
    assert {"cleaned", "stopped.0", "stopped.1"} <= set(os.listdir(tmp_path)), terminal.shown


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_the_real_container_ends_when_a_scheduler_kills_the_script(tmp_path, podman, number):
    script = render(TWO_RANKS | {"gpus": 0, "container": podman.install(tmp_path), "command": WAITS}, "local")
    batch = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment(tmp_path), start_new_session=True)
    ranks_are_up(tmp_path)
    os.killpg(batch.pid, number)
    batch.wait()
    wait_until(lambda: not podman.containers())
    assert {"stopped.0", "stopped.1"} <= set(os.listdir(tmp_path))


def test_the_warning_of_the_time_limit_crosses_the_real_container(tmp_path, podman):
    job = TWO_RANKS | {"gpus": 0, "walltime": "1h", "checkpoint": {"before": "5m"}, "command": SAVES}
    script = render(job | {"container": podman.install(tmp_path)}, "local")
    batch = subprocess.Popen(["bash", "-c", script], cwd=tmp_path, env=environment(tmp_path), stdout=subprocess.PIPE)
    ranks_are_up(tmp_path)
    batch.send_signal(signal.SIGURG)
    log = batch.communicate(timeout=60)[0].decode()
    assert printed(log, "SAVED") == [["0", "image"], ["1", "image"]]
    assert batch.returncode == 75
