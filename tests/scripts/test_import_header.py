"""Which keys a header becomes, and what the job file then renders."""

import pytest

from hpcgen.errors import HpcgenError
from tests.scripts.helpers import bsub, import_notes, imported, keys, sbatch
from tests.support import header, notes, planned, write_profile

MPI = "for step in 1 2; do mpirun ./program; done"
SRUN = "for step in 1 2; do srun ./program; done"


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (bsub("-W 02:00"), {"walltime": "2h"}),
        (sbatch("-t 02:00"), {"walltime": "2m"}),
        (sbatch("--time 1-12"), {"walltime": "36h"}),
        (sbatch("-t90", "-Jshort -pgpu,long  # comment"), {"walltime": "1h30m", "queue": "gpu,long"}),
        (sbatch("--out=a#b", "--acco 'p 1'"), {"output": "a", "account": "p 1"}),
        (sbatch("-c 2", "--cpus-per-task=8", "--mem=64000"), {"cpus_per_task": 8, "memory": "64000MB"}),
        (
            sbatch("--gres=gpu:a100", "--mem-per-gpu=30g"),
            {"gpus_per_node": 1, "gpu": {"model": "a100"}, "memory": "30GB/gpu"},
        ),
        (sbatch("--gpus=v100:2", "--cpus-per-gpu=6"), {"gpus_per_node": 2, "cpus_per_task": 12}),
        (sbatch("-n 8", "--tasks-per-node=4", "--gpus-per-task=1", body=SRUN), {"nodes": 2, "gpus_per_node": 4}),
        (sbatch("-N 1-1", "--mem=0", "--exclusive"), {"memory": "all", "exclusive": True}),
        (sbatch("-a 0-330:10%4", "-d afterok:1:2,3"), {"array": "0-330:10%4", "after": {"ok": [1, 2], "any": [3]}}),
        (sbatch("--mail-type=end", "--mail-type=BEGIN"), {"mail": {"when": ["begin", "end"]}}),
        (sbatch("--mail-user=me@example.org"), {"mail": {"to": "me@example.org", "when": []}}),
        (sbatch("-a 1-2"), {"output": "slurm-%A_%a.out", "name": "old.sh"}),
        (
            bsub('-J "a b[1,5-9:2]%2"', "-w 'done(7) && exit(8)'"),
            {"name": "a b", "array": "1,5-9:2%2", "after": {"ok": [7], "failed": [8]}},
        ),
        (bsub("-qgpu -W30 -n4 \\\n -R'span[hosts=1]'"), {"queue": "gpu", "walltime": "30m", "cpus_per_task": 4}),
        (bsub("-W 5", "-W 10", "-P a", body="./program\n#BSUB -P b"), {"walltime": "5m", "account": "b"}),
        (
            bsub("-n 16", "-R span[ptile=8]", "-gpu num=1/task", body=MPI),
            {"nodes": 2, "tasks_per_node": 8, "gpus_per_node": 8},
        ),
        (bsub("-n 16", "-R span[ptile=8]", body="mpirun -np 4 ./a"), {"tasks_per_node": 2, "cpus_per_task": 4}),
        (bsub("-R rusage[ngpus_excl_p=2]"), {"gpus_per_node": 2, "gpu": {"mode": "exclusive_process"}}),
        (bsub("-gpu num=1"), {"gpu": {"dedicated": False}}),
        (
            bsub("""-gpu "num=2:j_exclusive=yes:gmodel=A100:gmem=40G:gtile='!':glink=yes\""""),
            {"gpu": {"model": "A100", "memory": "40GB", "per_socket": "even", "nvlink": True}},
        ),
        (bsub("-R rusage[mem=8G]", "-R 'select[a && b]'"), {"memory": "8GB", "constraint": "a&b"}),
        (bsub("-n 4", "-R 'span[hosts=1] rusage[mem=2GB/task]'"), {"memory": "8GB"}),
        (bsub("-u me", "-B", "-Ne"), {"mail": {"to": "me", "when": ["begin", "fail"]}}),
    ],
)
def test_directives_become_keys(script, expected):
    job = keys(script)
    assert {key: job.get(key) for key in expected} == expected


@pytest.mark.parametrize("script", [bsub("-n 8", "-R span[hosts=1]"), bsub("-n 8"), sbatch("-n 4", "-c 2")])
def test_tasks_that_nothing_launches_are_cpus_elsewhere(script):
    request = planned(imported(script), "slurm" if "#BSUB" in script else "lsf").plan.request
    assert (request.nodes, request.tasks_per_node, request.cpus_per_node) == (1, 1, 8)


@pytest.mark.parametrize("body", ["./a -j $SLURM_NTASKS", "$MPIRUN ./a", 'run="srun -l"\n$run ./a'])
def test_tasks_stay_tasks_if_the_body_may_count_on_them(body):
    assert "--ntasks-per-node=4" in header(imported(sbatch("-N 1", "-n 4", body=body)), "slurm")


@pytest.mark.parametrize(("unit", "amount"), [("KB", 81920), ("MB", 80), ("GB", 0.078125)])
def test_a_bare_lsf_amount_takes_the_sites_unit(tmp_path, unit, amount):
    site = write_profile(tmp_path, f"extends: lsf\nlsf: {{memory_unit: {unit}}}")
    assert keys(bsub(f"-R rusage[mem={amount}]"), site)["memory"] == "80MB"


@pytest.mark.parametrize(("scope", "expected"), [("slot", "32GB"), ("host", "4GB"), ("job", "2GB")])
def test_an_lsf_amount_takes_the_sites_scope(tmp_path, scope, expected):
    site = write_profile(tmp_path, f"extends: lsf\nlsf: {{memory_scope: {scope}}}")
    script = bsub("-n 16", "-R 'span[ptile=8] rusage[mem=4GB]'", body=MPI)
    assert keys(script, site)["memory"] == expected
    assert '-R "rusage[mem=4GB] span[ptile=8]"' in header(imported(script, site), site)


@pytest.mark.parametrize("amount", ["4000", "4GB"])
def test_without_a_site_it_stays_raw_with_a_note(amount):
    script = bsub("-n 4", f"-R 'span[hosts=1] rusage[mem={amount}]'")
    assert "memory" not in keys(script)
    assert "old.sh:3: note approximated: the memory stays raw" in import_notes(script)
    assert f'-R "rusage[mem={amount}] span[hosts=1]"' in header(imported(script), "lsf")
    assert f'rusage[mem={amount}]"` is left behind' in notes(imported(script), "slurm")


def test_a_limit_is_neither_added_nor_changed(tmp_path):
    site = write_profile(tmp_path, "extends: lsf\nlsf: {memory_scope: job, limit_scope: job}")
    for limit in ([], ["-M 8GB"], ["-M 4GB"]):
        rendered = header(imported(bsub("-R rusage[mem=4GB]", *limit), site), site)
        assert [line for line in rendered if line.startswith("-M")] == limit


def test_a_sites_defaults_do_not_change_what_the_script_said(tmp_path):
    site = write_profile(
        tmp_path, "extends: lsf\ndefaults: {gpu: {mode: exclusive_process}, launcher: mpi, modules: [cuda]}"
    )
    script = bsub("-gpu num=2:mode=shared")
    plan = planned(imported(script, site), site).plan
    assert (plan.request.gpu_mode, plan.request.cpus_per_node) == ("shared", 1)
    assert "the module cuda" in import_notes(script, site)


def test_a_job_group_is_no_gpu_count():
    job = keys(bsub("-nnodes 2", "-g 1", body="jsrun -n 2 ./program"))
    assert "gpus_per_node" not in job
    assert job["lsf"]["directives"] == ["-nnodes 2", "-g 1"]


@pytest.mark.parametrize(
    ("script", "present", "absent"),
    [
        (bsub("-nnodes 4", "-alloc_flags gpumps"), ["-nnodes 4", "-alloc_flags gpumps"], ["-n ", "-R", "-x"]),
        (bsub("-nnodes 1", "-x"), ["-nnodes 1", "-x"], []),
        (bsub("-n 8", body=MPI), ["-n 8"], ["-R"]),
        (bsub("-n 8"), ["-n 8"], ["-R"]),
        (sbatch("-n 4"), ["--ntasks=4"], ["--nodes", "--ntasks-per-node", "--cpus"]),
        (sbatch("-N 2", "-n 4", body=SRUN), ["--nodes=2", "--ntasks=4"], ["--ntasks-per-node"]),
        (sbatch("-o log"), ["--output=log"], ["--open-mode", "--ntasks", "--cpus"]),
        (bsub("-n 2,8", "-R span[hosts=1]"), ["-n 2,8", '-R "span[hosts=1]"'], []),
        (bsub("-n 2", "-R 'span[hosts=1] affinity[core(4)]'"), ["-n 2", '-R "span[hosts=1] affinity[core(4)]"'], []),
        (bsub("-gpu -"), ["-gpu -"], []),
        (bsub("-gpu num=2:aff=no"), ['-gpu "num=2:aff=no"'], []),
        (bsub("-oo logs/", "-cwd /tmp"), ["-oo logs/", "-cwd /tmp"], ["-o "]),
        (bsub("-J a[1-5000]"), ['-J "a[1-5000]"'], []),
        (bsub("-w 'done(prepare)'"), ['-w "done(prepare)"'], ["-ti"]),
        (sbatch("-n 8", body=SRUN), ["--ntasks=8"], ["--nodes", "--ntasks-per-node"]),
        (sbatch("-N 2-4", body=SRUN), ["--nodes=2-4"], ["--ntasks"]),
        (sbatch("-N 2", "--exclusive", body="srun -n 64 ./a"), ["--nodes=2"], ["--ntasks", "--cpus"]),
        (sbatch("--gres=gpu:1"), ["--gres=gpu:1"], ["--cpus"]),
        (sbatch("-w n[1-2]", body=SRUN), ['--nodelist="n[1-2]"'], ["--nodes"]),
        (sbatch("-N 1", "-n 2", "--gpus-per-task=1", body=SRUN), ["--gpus-per-task=1"], ["--gres"]),
        (sbatch("--gpus-per-node=4", body="./a $SLURM_GPUS_PER_NODE"), ["--gpus-per-node=4"], ["--gres"]),
        (sbatch("--gres=nvme:25,gpu:1"), ["--gres=gpu:1,nvme:25"], []),
        (sbatch("-o $HOME/%N.out", "-t 0"), ['--output="$HOME/%N.out"', "--time=0"], []),
        (sbatch("-a 1-2", "-o %J.out"), ["--output=%j.out"], []),
    ],
)
def test_what_keys_cannot_say_is_kept_as_it_was(script, present, absent):
    rendered = header(imported(script), "lsf" if "#BSUB" in script else "slurm")
    assert set(present) <= set(rendered)
    assert not [line for line in rendered if line.startswith(tuple(absent))]


def test_the_other_scheduler_gets_the_keys_and_is_told_of_the_rest():
    job = imported(
        bsub("-J a[1-4]", "-W 1:30", "-n 4", "-R span[hosts=1]", "-gpu num=2:aff=no", "-sla ml", "-oo %J.%I")
    )
    expected = {"--array=1-4", "--time=01:30:00", "--cpus-per-task=4", "--gres=gpu:2", "--output=%A.%a"}
    assert expected <= set(header(job, "slurm"))
    assert "`-sla ml` is left behind" in notes(job, "slurm")
    assert "aff=no" in notes(job, "slurm")


OPEN_LAYOUTS = [
    (sbatch("-n 4", "-c 2", "--gpus-per-task=1", body=SRUN), (1, 4, 8, 4)),
    (sbatch("--gpus=2", "-c 4", "--mem-per-gpu=4G", body=SRUN), (1, 1, 4, 2)),
    (sbatch("-N 2-4", "-n 4", "--gres=gpu:2", "--cpus-per-gpu=3", body=SRUN), (2, 2, 6, 2)),
    (sbatch("-N 2", "-n 5", "--gpus=3", "-c 1", body=SRUN), (2, 3, 3, 2)),
    (sbatch("-N 2", "--gpus=8", "--ntasks-per-gpu=1", "--cpus-per-gpu=2", body=SRUN), (2, 4, 8, 4)),
    (sbatch("--tres-per-task=cpu=4,gres/gpu:a100=2"), (1, 1, 4, 2)),
    (sbatch("--mincpus=8", "--gres=gpu:a100:1,gpu:v100:1"), (1, 1, 8, 2)),
    (bsub("-n 8", "-gpu num=1/task", body=MPI), (1, 8, 8, 8)),
    (bsub("-n 6", "-R span[ptile=4]", "-gpu num=1", body=MPI), (2, 3, 3, 1)),
    (bsub("-n 4,8", "-R span[hosts=1]", "-gpu -"), (1, 1, 4, 1)),
    (bsub("-R affinity[thread*20]", "-R rusage[ngpus_physical=2:gmodel=K80]"), (1, 1, 20, 2)),
    (bsub("-R affinity[core(2,same=numa)*3]", "-gpu num=1"), (1, 1, 6, 1)),
    (bsub("-nnodes 2", body="N=12\njsrun -n 2 mkdir x\njsrun -n $N -a 1 -c 7 -g 1 ./a"), (2, 6, 42, 6)),
    (bsub("-nnodes 3", body="jsrun -r1 -a6 -c42 -g6 -bpacked:7 ./a"), (3, 6, 42, 6)),
]


@pytest.mark.parametrize(("script", "expected"), OPEN_LAYOUTS, ids=range(len(OPEN_LAYOUTS)))
def test_counts_that_stay_raw_still_reach_the_other_scheduler(script, expected):
    own, other = ("lsf", "slurm") if "#BSUB" in script else ("slurm", "lsf")
    # A launch that has stayed as it was is refused there, until the user replaces it.
    request = planned(imported(script), other, force=True).plan.request
    assert (request.nodes, request.tasks_per_node, request.cpus_per_node, request.gpus_per_node) == expected
    assert "is left behind" in notes(imported(script), other, force=True)
    at_home = " ".join(header(imported(script), own))
    assert all(line.split()[-1].strip('"') in at_home for line in keys(script)[own]["directives"])


def test_the_layout_for_the_other_scheduler_is_named():
    assert "elsewhere the job gets 1 node with 16 on each" in import_notes(bsub("-n 16", body=MPI))


def test_gpus_that_stay_raw_meet_a_sites_minimum():
    script = sbatch("-A a", "-t 5", "-p gpuA100x4", "-N 1", "--gpus-per-task=1", "-n 2", body=SRUN)
    assert "--gpus-per-task=1" in header(imported(script, "delta"), "delta")


def test_a_count_that_is_added_while_its_option_is_omitted_is_named():
    job = imported(sbatch("-t 5"))
    assert "without --cpus-per-task" not in notes(job)
    assert "without --cpus-per-task" in notes(f"{job}cpus_per_task: 8\n")


def test_a_time_that_is_scaled_to_a_host_carries_over_unscaled():
    job = imported(bsub("-W 1:00/fast"))
    assert "-W 1:00/fast" in header(job, "lsf")
    assert "--time=01:00:00" in header(job, "slurm")


def test_mps_for_a_body_that_hpcgen_does_not_launch_stays_with_lsf():
    script = bsub("-gpu num=1:mps=yes")
    assert "mps=yes" in " ".join(header(imported(script), "lsf"))
    assert "--gres=gpu:1" in header(imported(script), "slurm")
    assert "only LSF starts MPS" in import_notes(script)


def test_an_address_after_a_mail_flag_is_named_and_left_out():
    script = bsub("-N me@example.org", "-J a")
    assert {key: keys(script)[key] for key in ("name", "mail")} == {"name": "a", "mail": {"when": ["end", "fail"]}}
    assert "Give the address with -u" in import_notes(script)


def test_what_the_rendered_script_adds_is_named():
    said = import_notes(bsub("-n 2", "-gpu num=1", "-w done(7)"))
    for addition in ("mode=shared:mps=no:j_exclusive=no", "`-o old-%J.out`", "`-ti`"):
        assert addition in said.partition("the rendered script adds")[2].splitlines()[0]


def test_a_directive_below_a_command_is_dead_on_slurm():
    script = "#!/bin/bash\n#SBATCH -c 2\nset -e\n#SBATCH -t 5\n./program\n"
    assert "walltime" not in keys(script)
    assert "old.sh:4: note dead-directive" in import_notes(script)


def test_crlf_and_a_byte_order_mark_change_nothing():
    script = sbatch("-J caf\u00e9", "-t 5", body="module load a\n./program \\\n  x")
    assert imported("\ufeff" + script.replace("\n", "\r\n")) == imported(script)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        (b"", "the file is empty"),
        (b"\x89PNG\r\n\x1a\n\0", "binary file"),
        ("#!/bin/bash\nls\n", "not a job script"),
        (sbatch("-N {nodes}"), "is a template"),
        (sbatch("-N $NODES"), "is this a template?"),
        (sbatch("-N 1", "hetjob", "-N 2"), "heterogeneous job"),
        (bsub("-u 'a\tb'"), "old.sh:2: error unsupported: no job file can say"),
        (bsub("-W 01:abc:00"), "old.sh:2: error bad-value"),
        (sbatch("-t 5", body="# caf\u00e9").encode("latin-1"), "old.sh:3: error encoding: this is not UTF-8"),
    ],
)
def test_what_cannot_be_imported_is_told_why(script, words):
    with pytest.raises(HpcgenError) as raised:
        imported(script)
    assert words in "\n".join(found.text(with_code=True) for found in raised.value.diagnostics)


def test_the_site_is_the_scripts_own():
    with pytest.raises(HpcgenError, match="Give `-p slurm` to `render`"):
        imported(bsub("-W 5"), "slurm")
