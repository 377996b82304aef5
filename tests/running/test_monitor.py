"""`monitor: true`, with a stand-in for nvidia-smi."""

import re

import pytest

from tests.labs.clusters import wait_until
from tests.support import notes, render, run_script, write_profile, write_program
from tests.topology.hosts import Host, write

# A GPU is busy once there is a file for it.
SMI = """#!/bin/bash
[[ $* == *utilization* ]] || exit 9
for gpu in {gpus}; do
    [[ -e {folder}/busy.$gpu ]] && echo "$gpu, $gpu, 80, 9000" || echo "$gpu, $gpu, 0, 4"
done
echo sampled $(uname -n) >>{folder}/samples"""
SAMPLED = "until (($(grep -sc $(uname -n) samples) + 0 >= 3)); do sleep 0.1; done"


def summary(log):
    return re.findall(r"GPU (\S+) on (\S+): mean use (\d+)%, peak memory (\d+) MiB(; warning: it was never used)?", log)


def start(cluster, command):
    gpus = [gpu for host in cluster.hosts for gpu in cluster.gpus(host)] if cluster.profile == "pbs" else "0123"
    cluster.program("nvidia-smi", SMI.format(folder=cluster.folder, gpus=" ".join(gpus)))
    (cluster.folder / "samples").touch()
    job = {"nodes": 2, "gpus_per_node": 2, "launcher": cluster.own_launcher, "gpu": {"visible": "own"}, "monitor": True}
    return cluster.submit(render(job | {"command": command}, cluster.profile))


def test_the_log_ends_with_each_gpus_use_and_warns_of_an_idle_one(cluster):
    cluster.alone()
    done = cluster.wait(
        start(cluster, f"((HPCGEN_RANK % 2)) || touch busy.$CUDA_VISIBLE_DEVICES; : >samples; {SAMPLED}")
    )
    rows = summary(done.log)
    assert (done.status, [host for _, host, *_ in rows], "stopping" in done.log) == (0, ["n1", "n1", "n2", "n2"], False)
    for gpu, _, use, peak, warning in rows:
        is_busy = (cluster.folder / f"busy.{gpu}").exists()
        assert (0 < int(use) <= 80, peak, not warning) == (is_busy, "9000" if is_busy else "4", is_busy)


def test_so_does_that_of_a_cancelled_job(cluster):
    if cluster.profile == "pbs":
        cluster.configure(kill_delay=10)
    job = start(cluster, f"{SAMPLED}; touch up.$HPCGEN_RANK; sleep 100")
    wait_until(lambda: len(list(cluster.folder.glob("up.*"))) == 4, 60)
    cluster.cancel(job)
    assert len(summary(cluster.wait(job).log)) == 4


@pytest.mark.parametrize("smi", ["exit 9", "sleep 100", "echo '0, GPU-a, [N/A], [N/A]'", "echo '$(touch run)'"])
@pytest.mark.parametrize("status", [0, 3])
def test_it_never_fails_or_holds_up_the_job(tmp_path, smi, status):
    write_program(tmp_path, "nvidia-smi", f"[[ $* != *utilization* ]] || {{ {smi}; }}")
    job = {"gpus": 1, "monitor": True, "script": f"sleep 0.5 & wait; exit {status}"}
    done = run_script(render(job, "local"), tmp_path, env={"CUDA_VISIBLE_DEVICES": "0"})
    assert (done.returncode, b"no samples of 1 of the GPUs" in done.stderr) == (status, True)
    assert (b"stopping" in done.stderr, (tmp_path / "run").exists()) == (False, False)


def test_amds_gpus_are_read_from_sysfs(tmp_path):
    (host := Host(nodes=2, cores=2, gpus=(0, 1), vendor="amd")).build(tmp_path)
    write(tmp_path / "sys/bus/pci/devices" / host.bus(1) / "gpu_busy_percent", "50")
    write(tmp_path / "sys/bus/pci/devices" / host.bus(1) / "mem_info_vram_used", str(3 << 30))
    profile = write_profile(tmp_path, "extends: local\nnode_types: {desk: {gpus: 2, gpu_vendor: amd}}")
    script = render({"gpus": 1, "monitor": True, "command": "sleep 2"}, profile)
    done = run_script(script, tmp_path, env={"ROCR_VISIBLE_DEVICES": "1", "hpcgen_root": str(tmp_path)})
    assert [(gpu, *rest) for gpu, _, *rest in summary(done.stderr.decode())] == [("1", "50", "3072", "")]


def test_without_gpus_it_earns_a_note():
    assert "monitor: ignored" in notes({"monitor": True, "command": "true"})
