"""PBS headers, as the stand-in's qsub understands them."""

import os

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcgen.errors import BadValue
from hpcgen.model import Directive
from hpcgen.schedulers.pbs import options
from tests.support import header, notes, refusal, render, write_profile

JOB = {"command": "true", "memory": "1GB"}
MPI = JOB | {"nodes": 2, "gpus_per_node": 2, "cpus_per_task": 4, "launcher": "mpi"}


def understood(pbs, job, profile="pbs"):
    return pbs.request(pbs.submit(render(job, profile), "-h"))


def test_each_node_is_a_chunk_on_a_host_of_its_own(pbs):
    job = MPI | {"memory": "1.5GB/gpu", "walltime": "4d90s", "account": "a b", "gpu": {"model": "a100"}}
    request = understood(pbs, job | {"exclusive": True})
    shapes = [(each.ncpus, each.mpiprocs, each.ompthreads, each.ngpus, each.mem) for each in request.chunks]
    assert shapes == [(8, 2, 4, 2, 3 << 30)] * 2
    assert (request.walltime, request.stored["Account_Name"]) == (4 * 86400 + 90, "a b")
    assert (request.resources["place"], request.chunks[0].resources["gpu_type"]) == ("scatter:exclhost", "a100")


@pytest.mark.parametrize(
    ("settings", "keys", "lines"),
    [
        ("resources: [system=polaris]", {}, ["-l select=2:system=polaris", "-l place=scatter"]),
        ("resources: mpiprocs, omit: [-l place]", {}, ["-l select=2:mpiprocs=2"]),
        ("resources: [a=1]", {"constraint": "a=2&big"}, ["-l select=2:a=2:big=True", "-l place=scatter"]),
        ("request: totals", {"cpus_per_task": 16}, ["-l ncpus=64", "-l ngpus=4", "-l mem=2gb"]),
        ("request: totals, qos_resource: priority", {"nodes": 1, "qos": "low"}, ["-l priority=low", "-l ncpus=8"]),
    ],
)
def test_a_sites_own_way_to_ask(tmp_path, settings, keys, lines):
    site = write_profile(tmp_path, f"extends: pbs\npbs: {{{settings}}}\nnode_types: {{n: {{cpus: 32}}}}")
    asked = [line for line in header(MPI | keys, site) if line.startswith("-l")]
    assert asked[: len(lines) + ("qos" not in keys)] == lines


@pytest.mark.parametrize(
    ("settings", "keys", "expected"),
    [
        ("request: totals", {}, "must take all CPUs of its nodes"),
        ("arrays: false", {"array": "1-2"}, "takes no array jobs"),
        ("", {"constraint": "a|b"}, "PBS has no `or`"),
        ("", {"constraint": "ngpus=4"}, "counts have their keys"),
        ("", {"gpu": {"mig": "1"}}, "no option for MIG"),
        ("", {"memory": "all"}, "all of a node's memory"),
        ("", {"bind": "scheduler"}, "does not bind"),
        ("", {"output": "%N.out"}, "nothing like `%N`"),
        ("", {"pbs": {"directives": "-l place=pack"}}, "on one host"),
        ("", {"pbs": {"omit": ["-l place"]}}, "on one host"),
        ("", {"pbs": {"directives": "-l select=1"}}, "header and the launch would disagree"),
        ("", {"pbs": {"directives": "-o a"}, "output": "%j.out"}, "would get nothing"),
    ],
)
def test_what_would_run_wrongly_is_refused(tmp_path, settings, keys, expected):
    assert expected in refusal(MPI | keys, write_profile(tmp_path, f"extends: pbs\npbs: {{{settings}}}"))


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"memory": None}, "256MB"),
        ({"qos": "low"}, "PBS has no QOS"),
        ({"queue": "a,b"}, "goes to `a`"),
        ({"name": "my job"}, "as `my_job`"),
        ({"mail": {"when": "fail"}}, "however the job ends"),
        ({"gpu": {"nvlink": True}}, "no option for it"),
        ({"after": 12}, "if job 12 is an array"),
        ({"array": "1,5,6"}, "count these elements from 0"),
    ],
)
def test_what_is_honoured_in_part_is_told(keys, expected):
    assert (notes(MPI, "pbs"), expected in notes(MPI | keys, "pbs")) == ("", True)


@pytest.mark.parametrize(
    ("array", "indices"), [("0-3", [0, 1, 2, 3]), ("7", [7]), ("1-10:4%2", [1, 5, 9]), ("3,8-9", [0, 1, 2])]
)
def test_an_array_is_one_range(pbs, array, indices):
    assert list(understood(pbs, JOB | {"array": array}).indices) == indices


def test_raw_directives_replace_or_join_since_pbs_would_drop_one(pbs):
    raw = ["-l walltime=5:00,place=scatter:excl", "-v A=1", "-v B=2", "-W umask=0027"]
    request = understood(pbs, MPI | {"walltime": "1h", "output": "%j.log", "pbs": {"directives": raw}})
    assert (request.walltime, request.resources["place"]) == (300, "scatter:excl")
    assert {"A": "1", "B": "2", "hpcgen_output": "%A.log"}.items() <= request.variables.items()
    assert "-j oe" not in header(JOB | {"pbs": {"directives": "-e errors"}}, "pbs")


def test_files_are_as_readable_as_the_submitters():
    before = os.umask(0o027)
    try:
        assert "-W umask=0027" in header(JOB, "pbs")
    finally:
        os.umask(before)


@given(text=st.text(" \\\"'#$,=-é;a", min_size=1, max_size=6))
def test_a_value_reads_back_or_is_refused(text):
    try:
        line = options.spell(Directive("-A", text))
    except BadValue:
        assert text[-1] in " \\"
    else:
        assert options.split(line) == [Directive("-A", text)]


@pytest.mark.parametrize("text", ["it's", 'a "b" c', "a\\b", "#a", "$USER -q x"])
def test_a_users_text_stays_text(pbs, text):
    request = understood(pbs, JOB | {"account": text, "name": text})
    assert (request.stored["Account_Name"], request.queue) == (text, "workq")


def test_the_site_limits_the_number_of_elements_and_not_their_indices(pbs, tmp_path):
    profile = write_profile(tmp_path, "extends: pbs\nmax_array_index: 10")
    assert list(understood(pbs, JOB | {"array": "20000-20010"}, profile).indices) == list(range(20000, 20011))
    assert "12 elements, but the site takes 11" in refusal(JOB | {"array": "0-11"}, profile)
