"""LSF headers, judged by what the stand-in's bsub makes of them."""

import pytest

from tests.support import header, notes, refusal, render, write_profile

MPI = {"nodes": 2, "gpus_per_node": 4, "launcher": "mpi", "command": "x"}


@pytest.fixture
def site(tmp_path):
    return lambda settings: write_profile(tmp_path, f"extends: lsf\nlsf: {{{settings}}}")


def held(lsf, job, profile="lsf"):
    return lsf.request(lsf.submit(render(job, profile), "-H"))


def gpu_line(job, profile="lsf"):
    [line] = [line for line in header(job, profile) if line.startswith("-gpu")]
    return line


def test_the_gpu_line_always_states_four_keys():
    assert gpu_line({"gpus": 1, "command": "x"}) == '-gpu "num=1/host:mode=shared:mps=no:j_exclusive=yes"'


def test_every_gpu_option(lsf):
    gpu = {"mode": "exclusive_process", "mps": True, "per_socket": 2, "nvlink": True, "memory": "40GB"}
    request = held(lsf, MPI | {"gpu": gpu | {"model": "NVIDIAA100_SXM4_80GB"}})
    assert request.gpus == {"n1": 4, "n2": 4}
    assert request.options["-gpu"] == (
        "num=4/host:mode=exclusive_process:mps=yes:j_exclusive=yes"
        ":gtile=2:glink=yes:gmodel=NVIDIAA100_SXM4_80GB:gmem=40G"
    )


@pytest.mark.parametrize(
    ("version", "gpu", "ending"),
    [
        ("10.1.0.3", {}, "num=4:mode=shared:mps=no:j_exclusive=yes"),
        ("10.1.0.6", {"nvlink": True}, ":nvlink=yes"),
        ("10.1.0.6", {"per_socket": "even"}, ":gtile='!'"),
        ("10.1.0.9", {"dedicated": False}, "num=4/host:mode=shared:mps=no:j_exclusive=no"),
        ("10.1.0.11", {"nvlink": True}, ":glink=yes"),
        ("10.1.0.12", {"mig": "3/2"}, ":mig=3/2"),
    ],
)
def test_each_version_gets_syntax_that_it_takes(lsf, site, version, gpu, ending):
    lsf.configure(version=version)
    assert held(lsf, MPI | {"gpu": gpu}, site(f"version: {version}")).options["-gpu"].endswith(ending)


@pytest.mark.parametrize(
    ("settings", "gpu", "expected"),
    [
        ("version: 10.1.0.3", {"per_socket": 2}, "gtile needs LSF 10.1.0.6"),
        ("version: 10.1.0.2", {"model": "K80"}, "gmodel needs LSF 10.1.0.6"),
        ("version: 10.1.0.11", {"mig": "1"}, "mig needs LSF 10.1.0.12"),
        ("gpu_syntax: basic", {"nvlink": True}, "LSB_GPU_NEW_SYNTAX=extend"),
        ("", {"mode": "exclusive_process", "dedicated": False}, "cannot be shared with other jobs"),
        ("", {"mig": "4/3"}, "not a MIG size"),
        ("", {"mig": "2/3"}, "not a MIG size"),
        ("", {"per_socket": 8}, "more than the 4 on the node"),
        ("", {"model": "a:mode=shared"}, "not an LSF GPU model"),
        ("", {"model": "Tesla-V100"}, "Write `Tesla_V100`"),
        ("", {"mps": "per_gpu", "visible": "all"}, "can reach only one GPU"),
    ],
)
def test_illegal_gpu_requests(site, settings, gpu, expected):
    assert expected in refusal(MPI | {"gpu": gpu}, site(settings))


@pytest.mark.parametrize("gpu", [{"mode": "exclusive_process"}, {"mps": True}])
def test_amd_has_neither_compute_modes_nor_mps(tmp_path, gpu):
    profile = write_profile(tmp_path, "extends: lsf\nnode_types: {mi: {gpu_vendor: amd}}")
    assert "AMD" in refusal(MPI | {"gpu": gpu}, profile)


@pytest.mark.parametrize(("mode", "resource"), [("shared", "ngpus_shared"), ("exclusive_process", "ngpus_excl_p")])
def test_before_fix_pack_3_gpus_are_resources(lsf, mode, resource):
    lsf.configure(version="10.1.0.2")
    request = held(lsf, MPI | {"gpu": {"mode": mode, "mps": True}}, "lsf-legacy")
    assert request.sections["rusage"] == f"{resource}=4"
    assert request.options["-env"] == "all,LSB_START_JOB_MPS=Y"
    assert request.gpus == {"n1": 4, "n2": 4}


def test_threads_stay_on_one_host(lsf):
    request = held(lsf, {"cpus_per_task": 8, "command": "x"})
    assert (request.tasks, request.span) == (8, {"hosts": 1})


@pytest.mark.parametrize("scope", ["slot", "host"])
def test_the_gpu_count_is_per_host_however_the_site_reserves(lsf, scope):
    lsf.configure(memory_scope=scope)
    request = held(lsf, MPI | {"cpus_per_task": 2, "memory": "32GB"})
    assert request.slots == {"n1": 8, "n2": 8}
    assert request.gpus == {"n1": 4, "n2": 4}
    assert request.memory_mb == {"n1": 32768, "n2": 32768}


@pytest.mark.parametrize(("walltime", "minutes"), [("01:00:00", 60), ("61s", 2), ("1-12:00:00", 2160), ("1.5h", 90)])
def test_times_have_no_seconds(lsf, walltime, minutes):
    assert held(lsf, {"walltime": walltime, "command": "x"}).minutes == minutes


@pytest.mark.parametrize("unit", ["KB", "MB", "GB"])
def test_memory_does_not_depend_on_the_sites_unit(lsf, unit):
    lsf.configure(memory_unit=unit)
    assert held(lsf, {"memory": "80MB", "command": "x"}).memory_mb == {"n1": 80}


@pytest.mark.parametrize(("scope", "amount"), [("slot", "4GB"), ("host", "32GB"), ("job", "64GB")])
def test_memory_is_in_the_profiles_scope(lsf, site, scope, amount):
    lsf.configure(memory_scope=scope)
    job = {"nodes": 2, "cpus_per_task": 8, "memory": "32GB", "launcher": "mpi", "command": "x"}
    request = held(lsf, job, site(f"memory_scope: {scope}"))
    assert request.sections["rusage"] == f"mem={amount}"
    assert request.memory_mb == {"n1": 32768, "n2": 32768}


def test_a_limit_is_written_only_where_its_scope_is_known_and_never_alone(site):
    job = {"cpus_per_task": 8, "memory": "32GB", "command": "x"}
    assert not [line for line in header(job, "lsf") if line.startswith("-M")]
    lines = header(job, site("memory_scope: slot, limit_scope: job"))
    assert {"-M 32GB", '-R "rusage[mem=4GB] span[hosts=1]"'} <= set(lines)


def test_an_unknown_scope_on_an_old_version_earns_a_note():
    assert "memory_scope" in notes({"cpus_per_task": 2, "memory": "1GB", "command": "x"}, "lsf-legacy")


def test_requirements_merge_into_one_string():
    job = MPI | {"constraint": "a|b", "memory": "1GB", "lsf": {"directives": ['-R "rusage[tmp=5]"', "-R ssd"]}}
    assert [line for line in header(job, "lsf") if line.startswith("-R")] == [
        '-R "select[ssd && (a || b)] rusage[mem=1GB/host,tmp=5] span[ptile=4]"'
    ]


def test_a_raw_directive_replaces_and_omit_removes():
    job = {"queue": "a", "exclusive": True, "command": "x", "lsf": {"directives": ["-q 'b c' -sla ml"], "omit": ["-x"]}}
    lines = header(job, "lsf")
    assert [line for line in lines if line[:2] in ("-q", "-s", "-x")] == ['-q "b c"', "-sla ml"]


@pytest.mark.parametrize(
    ("directive", "expected"),
    [
        ("-n 4", "header and the launch would disagree"),
        ('-R "span[ptile=1]"', "header and the launch would disagree"),
        ('-gpu "num=1"', "header and the launch would disagree"),
        ("-P two words", "would drop every later directive"),
        ('-P "a #b"', "never closed"),
        ("--nodes=2", "belong under `pbs:` or `slurm:`"),
    ],
)
def test_bad_raw_directives(directive, expected):
    assert expected in refusal(MPI | {"lsf": {"directives": [directive]}}, "lsf")


@pytest.mark.parametrize("name", ["a b", "it's", 'say "x"', "a#b", "$(x)", "{{ x }}", "é", "-x", "a\\b"])
def test_a_name_reaches_bsub_unchanged(lsf, name):
    assert held(lsf, {"name": name, "command": "x"}).name == name


@pytest.mark.parametrize("name", ["a #b", "#a", "'\"", "a\\", "a[1-2]", "a\n#BSUB -x", "x" * 5000])
def test_a_name_that_no_directive_can_hold_is_refused(name):
    assert "error: name" in refusal({"name": name, "command": "x"}, "lsf")


def test_whole_node_sites_ask_for_gpus_on_the_launch_line(site):
    script = render(MPI | {"launcher": "jsrun", "cpus_per_task": 7}, site("allocation: nodes"))
    assert "#BSUB -nnodes 2\n" in script
    assert "#BSUB -g" not in script
    assert "jsrun -n 8 -r 4 -a 1 -c 7 -g 1 " in script


def test_a_log_is_named_alike_however_an_accent_is_typed():
    assert {header({"name": name, "command": "x"}, "lsf")[-1] for name in ("\u00e9a", "e\u0301a")} == {'-o "éa-%J.out"'}


def test_logs_and_mail(lsf):
    request = held(
        lsf, {"name": "a b", "output": "%x.%j", "error": "%A.err", "mail": {"to": "me@x.org"}, "command": "x"}
    )
    assert (request.output, request.error) == ("a_b.%J", "%J.err")
    assert (request.options["-u"], request.options["-N"]) == ("me@x.org", True)


def test_part_of_a_sweep_keeps_the_whole_ones_numbers():
    assert header({"sweep": {"a": [1, 2, 3, 4, 5]}, "array": "1,4", "command": "x"}, "lsf")[0] == '-J "job[2,5]"'


def test_a_raw_environment_still_drops_the_submitters_gpus():
    assert '-env "all,A=1,~CUDA_VISIBLE_DEVICES"' in header(MPI | {"lsf": {"directives": ['-env "all,A=1"']}}, "lsf")
