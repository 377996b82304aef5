"""A scheduler copies the submitter's variables. A job keeps only those that are true where it runs."""

import re

import pytest

from tests.support import printed, render, run_script, write_profile, write_program

OF_A_RANK = (
    r"(?m)^(?:\w*RANK|\w*WORLD_SIZE|MASTER_\w+|SLURM_(?:ARRAY|STEP)_\w+|PMI_(?:FD|SIZE)|PMIX_(?:SERVER\w+|MCA_preg))="
)
AMD = "extends: lsf\nnode_types: {n: {cpus: 8, gpus: 4, gpu_vendor: amd}}"


def shown(folder, job, profile="lsf", **env):
    done = run_script(render(job, profile), folder, env=env)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode().strip()


def submitted_by(slurm, parent, child):
    """Runs the child as a job that the parent's last rank submits."""
    (slurm.folder / "child.sh").write_text(render(child))
    command = "((HPCGEN_RANK < HPCGEN_SIZE - 1)) || sbatch --parsable child.sh >child.id"
    done = slurm.run(render(parent | {"command": command}))
    assert done.status == 0, done.log
    return slurm.wait((slurm.folder / "child.id").read_text().strip())


@pytest.mark.parametrize(
    "parent", [{"launcher": "torch"}, {"launcher": "openmpi"}, {"launcher": "srun", "launcher_args": ["--mpi=pmi2"]}]
)
def test_a_job_that_a_rank_submits_is_no_rank(slurm, mpi_hello, parent):
    parent |= {"tasks": 2, "array": "7", "memory": "3GB"}
    script = f"env >env\nsrun true\n{mpi_hello('openmpi')}\nmpirun -n 1 {mpi_hello('openmpi')}"
    done = submitted_by(slurm, parent, {"script": script})
    assert done.status == 0, done.log
    env = (slurm.folder / "env").read_text()
    assert re.findall(OF_A_RANK, env) == []
    assert re.findall(r"SLURM_MEM_PER.*", env) == ["SLURM_MEM_PER_CPU=1024"]  # the lab's default


def test_a_childs_launch_has_its_own_memory_and_plug_in(slurm, mpi_hello):
    parent = {"launcher": "srun", "launcher_args": ["--mpi=pmi2"], "memory": "2GB/cpu"}
    child = {"launcher": "srun", "tasks": 2, "memory": "1GB", "command": "$HELLO"}
    child["env"] = {"HELLO": str(mpi_hello("openmpi"))}
    done = submitted_by(slurm, parent, child)
    assert done.status == 0, done.log


def test_an_array_and_memory_from_the_command_line_stand(slurm):
    done = slurm.run(render({"command": "echo SEEN $SLURM_ARRAY_TASK_ID $SLURM_MEM_PER_NODE"}), "-a3,5", "--mem=7")
    assert printed(done.log, "SEEN") == [["3", "7"], ["5", "7"]]


def test_a_childs_mpirun_does_not_place_ranks_as_its_parent_did(slurm):
    done = submitted_by(
        slurm, {"launcher": "openmpi", "tasks": 2}, {"tasks": 3, "launcher": "mpi", "script": "mpirun echo SEEN it"}
    )
    assert printed(done.log, "SEEN") == [["it"]] * 3, done.log


def test_a_rank_that_sbatch_is_given_stands(slurm):
    done = slurm.run(render({"command": "echo SEEN $RANK $WORLD_SIZE"}), "--export=ALL,RANK=1,WORLD_SIZE=2")
    assert printed(done.log, "SEEN") == [["1", "2"]]


def test_lsfs_list_of_amd_gpus_comes_before_any_other(tmp_path):
    job, profile = {"gpus_per_node": 1, "command": "echo $ROCR_VISIBLE_DEVICES"}, write_profile(tmp_path, AMD)
    assert (
        shown(tmp_path, job, profile, GPU_DEVICE_ORDINAL="2", ROCR_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="") == "2"
    )


def test_the_users_own_settings_stand(tmp_path):
    env = {"RANK": "8", "MASTER_PORT": "1", "TEMP": "0.7", "OMPI_MCA_pmix": "a", "PMIX_MCA_gds": "hash"}
    assert shown(tmp_path, {"command": ["printenv", *env]}, **env).split() == list(env.values())


@pytest.mark.parametrize("name", ["XDG_RUNTIME_DIR", "TMPDIR", "TMP", "TEMP"])
def test_a_folder_of_the_login_node_is_made_or_dropped(tmp_path, name):
    job = {"command": f"echo ${{{name}-unset}}"}
    assert shown(tmp_path, job, **{name: f"{tmp_path}/only/there"}) == "unset"
    assert shown(tmp_path, job, **{name: f"{tmp_path}/new"}) == f"{tmp_path}/new"
    assert (tmp_path / "new").stat().st_mode & 0o777 == 0o700


def test_a_folder_of_the_first_host_is_no_folder_of_the_others(cluster):
    setup = "XDG_RUNTIME_DIR=$(mktemp -dp /tmp) TMPDIR=$(mktemp -dp /tmp)"
    command = 'mktemp -p "${XDG_RUNTIME_DIR:-.}" && mktemp && echo SEEN $HPCGEN_RANK ${XDG_RUNTIME_DIR:+set}'
    done = cluster.run(render({"nodes": 2, "launcher": "torch", "setup": setup, "command": command}, cluster.profile))
    assert printed(done.log, "SEEN") == [["0", "set"], ["1"]], done.log


@pytest.mark.parametrize("keys", [{}, {"launcher": "srun"}, {"launcher": "openmpi"}])
def test_slurms_lists_for_amd_do_not_reach_a_program_on_nvidia(slurm, keys):
    command = "echo SEEN ${ROCR_VISIBLE_DEVICES-none} ${GPU_DEVICE_ORDINAL-none} ${CUDA_VISIBLE_DEVICES:+set}"
    done = slurm.run(render({"gpus_per_node": 1, "command": command} | keys))
    assert printed(done.log, "SEEN") == [["none", "none", "set"]]


def test_what_env_removes_stays_removed_in_a_rank_unless_setup_sets_it(slurm):
    (slurm.folder / "settings").write_text("A=again")
    env = dict.fromkeys(["ZE_AFFINITY_MASK", "SLURM_TASK_PID", "A"])
    command = "echo SEEN ${ZE_AFFINITY_MASK-none} ${SLURM_TASK_PID-none} $A"
    job = {"gpus_per_node": 1, "launcher": "srun", "env": env, "setup": "source settings", "command": command}
    assert printed(slurm.run(render(job)).log, "SEEN") == [["none", "none", "again"]]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ["n1 3"]),
        ({"nodes": 2, "launcher": "torch"}, ["n1 3", "n2 2"]),
        ({"nodes": 2, "launcher": "mpi"}, ["n1 3", "n2 2"]),
    ],
)
def test_lsf_names_amd_gpus_in_opencls_variable(lsf, tmp_path, keys, expected):
    lsf.env |= {"ROCR_VISIBLE_DEVICES": "7", "HIP_VISIBLE_DEVICES": "7", "CUDA_VISIBLE_DEVICES": "7"}
    command = "echo SEEN $(uname -n) $ROCR_VISIBLE_DEVICES $GPU_DEVICE_ORDINAL$HIP_VISIBLE_DEVICES"
    job = {"gpus_per_node": 1, "command": command, "lsf": {"directives": ['-env "all,A=1"']}} | keys
    done = lsf.run(render(job, write_profile(tmp_path, AMD)))
    assert printed(done.log, "SEEN") == [line.split() for line in expected], done.log


@pytest.mark.parametrize("levels", [1, 2])
def test_the_jobs_conda_environment_comes_before_its_modules(tmp_path, levels):
    """Like conda, the stand-in puts a new environment in the place of an active one."""
    conda = """conda() {
        case $1 in
        activate) ((CONDA_SHLVL++)) && PATH=${PATH/active/$2} || PATH=$2:$PATH ;;
        deactivate) ((--CONDA_SHLVL)) || PATH=${PATH/active:} ;;
        esac
    }"""
    write_program(tmp_path, "conda", f"cat <<'END'\n{conda}\nEND")
    init = "PATH=active:$PATH; module() { PATH=$2:$PATH; }"
    job = {"init": init, "modules": ["python"], "conda": "mine", "command": "cut -d : -f -2 <<<$PATH"}
    assert shown(tmp_path, job, CONDA_SHLVL=str(levels)) == "mine:python"


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"nodes": 2, "launcher": "torch"}, ["0 n1 n1", "1 n2 n1"]),
        ({"nodes": 2, "launcher": "srun"}, ["0 n1", "1 n2"]),
        ({"nodes": 2, "launcher": "openmpi"}, ["0 n1", "1 n2"]),
        ({}, ["0 n1"]),
        ({"command": "srun bash -c 'echo SEEN $(uname -n) $CUDA_VISIBLE_DEVICES'"}, ["n1 0"]),
        ({"cleanup": "echo SEEN cleanup $(uname -n)"}, ["0 n1", "cleanup n1"]),
    ],
)
def test_under_salloc_the_program_runs_on_the_nodes(slurm, keys, expected):
    job = {"gpus_per_node": 1, "command": 'echo SEEN $HPCGEN_RANK $(uname -n) $MASTER_ADDR; [[ $1 == "a b" ]]'} | keys
    slurm.alone()
    (slurm.folder / "job.sh").write_text(render(job))
    nodes = "n[1-2]" if "nodes" in keys else "n1"
    done = slurm.command("salloc", f"--nodelist={nodes}", "--gres=gpu:1", "bash", "job.sh", "a b")
    assert (done.returncode, printed(done.stdout, "SEEN")) == (0, [line.split() for line in expected]), done.stderr


def test_the_master_goes_by_its_address_where_slurms_name_is_no_hosts(slurm):
    slurm.program("getent", "#!/bin/sh\nexit 2\n")
    job = {"nodes": 2, "launcher": "torch", "command": "echo SEEN $MASTER_ADDR"}
    assert printed(slurm.run(render(job)).log, "SEEN") == [["10.77.0.1"]] * 2


def test_the_master_goes_by_the_schedulers_name_and_not_by_the_kernels(tmp_path):
    write_program(tmp_path, "blaunch", 'echo "$MASTER_ADDR"')
    job = {"nodes": 2, "launcher": "torch", "command": "true"}
    assert shown(tmp_path, job, LSB_MCPU_HOSTS="first 1 second 1").split() == ["first"] * 2
