"""Every file in profiles/ gets these tests. Their sample jobs and golden files are in profiles/tests/."""

import re

import pytest

from hpcgen.admin.checks import check_profile
from hpcgen.admin.trials import trial_job
from hpcgen.files import PROFILES
from hpcgen.pipeline import plan_job
from hpcgen.spec.documents import read_document
from hpcgen.spec.profiles import load_profile
from hpcgen.units import format_duration, format_size
from tests.labs.lsf import Host, Queue
from tests.support import ROOT, cli, notes, refusal, render

FILES = sorted(PROFILES.glob("*.yaml"))
SITES = [file for file in FILES if load_profile(str(file)).site.source]
REQUIRED = {"account": "proj42", "walltime": "10m", "memory": "8GB", "qos": "normal", "constraint": "fast"}


def each(files):
    return pytest.mark.parametrize("file", files, ids=lambda file: file.stem)


def small_job(site, queue, nodes=1, gpus=1):
    required = {key: REQUIRED[key] for key in site.rules_for(queue).require if key != "queue"}
    return trial_job(site, queue, nodes, gpus) | required | {"command": "./solver"}


def breaking(site, queue):
    """For each rule of the queue: changes that break it, and what the refusal must say."""
    rules, job = site.rules_for(queue), small_job(site, queue)
    model = rules.defaults.get("gpu", {}).get("model") or site.defaults.get("gpu", {}).get("model")
    nodes = [site.node_types[name] for name in rules.node]
    nodes = [node for node in nodes if node.gpu_model == model] or nodes
    gpus = job["gpus_per_node"]
    # Totals cannot ask for a part of several nodes, even by force.
    filled = {"gpus_per_node": nodes[0].gpus} if site.pbs.request == "totals" else {}

    def largest(key):
        sizes = [getattr(node, key) for node in nodes]
        return max(sizes) if sizes and None not in sizes else None

    for key in rules.require:
        yield {key: None}, f"{key}: .* requires it"
    for size, limit in {job["nodes"]: rules.max_walltime, **rules.max_walltime_by_nodes}.items():
        if limit:
            yield filled | {"nodes": size, "walltime": f"{limit + 60}s"}, f"at most {format_duration(limit)}"
    if rules.max_nodes:
        yield filled | {"nodes": rules.max_nodes + 1}, f"at most {rules.max_nodes} node"
    if (rules.min_nodes or 1) > 1:
        yield {"nodes": 1}, f"at least {rules.min_nodes} nodes"
    if rules.min_gpus:
        yield {"gpus_per_node": 0}, "at least .* GPU"
    if (rules.min_gpus_per_node or 1) > 1:
        yield {"gpus_per_node": 1}, f"at least {rules.min_gpus_per_node} GPUs per node"
    if limit := rules.max_gpus_per_node or largest("gpus"):
        yield {"gpus_per_node": limit + 1}, f"at most {limit} GPU"
    if limit := rules.max_cpus_per_node or largest("usable_cpus"):
        yield {"cpus_per_node": limit + 1}, f"at most {limit} CPUs per node"
    if limit := rules.max_cpus_per_gpu:
        yield {"cpus_per_node": (limit + 1) * gpus}, f"at most {limit} CPUs per GPU"
    if limit := rules.max_memory_per_node or largest("memory"):
        yield {"memory": f"{limit + 1}MB"}, f"at most {format_size(limit)} per node"
    if limit := rules.max_memory_per_gpu:
        yield {"memory": f"{limit + 1}MB/gpu"}, f"at most {format_size(limit)} per GPU"
    if limit := largest("gpu_memory"):
        yield {"gpu": {"memory": f"{limit + 1}MB"}}, f"at most {format_size(limit)}"
    for mode in {"shared", "exclusive_process"} - {*rules.gpu_modes} if rules.gpu_modes else ():
        yield {"gpu": {"mode": mode}}, f"does not allow {mode}"
    if rules.dedicated_gpus:
        yield {"gpu": {"dedicated": False}}, "share a GPU"
    if site.gpu_models:
        yield {"gpu": {"model": "voodoo2"}}, "no GPU model named"


@each(FILES)
def test_check_finds_nothing(file):
    assert check_profile(read_document(file)) == []


@each(FILES)
def test_it_says_what_it_is_and_how_far_it_was_tested(file):
    site = load_profile(str(file)).site
    assert site.description
    assert site.status
    assert site.source or not site.queues


def test_profile_test_passes(request):
    result = cli("profile", "test", *["--update"] * request.config.getoption("--update-golden"), cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    assert all(f"profiles/{file.name}: " in result.stdout for file in SITES)


@each(SITES)
def test_each_queue_has_a_sample_job_that_it_takes(file):
    samples = [read_document(path) for path in (PROFILES / "tests" / file.stem).glob("*.yaml")]
    chosen = {plan_job(job, detached=True).plan.queue_name for job in samples}
    assert chosen >= set(load_profile(str(file)).site.queues or [None])


@each(SITES)
def test_a_job_that_breaks_a_rule_is_refused_until_it_is_forced(file):
    site = load_profile(str(file)).site
    cases = [(queue, *case) for queue in site.queues or [None] for case in breaking(site, queue)]
    assert cases
    for queue, changes, expected in cases:
        job = small_job(site, queue) | changes
        assert re.search(expected, refusal(job, file)), job
        assert "(forced)" in notes(job, file, force=True)


@each([file for file in SITES if load_profile(str(file)).scheduler == "lsf"])
def test_lsf_set_up_like_the_site_grants_what_the_job_meant(file, lsf):
    site = load_profile(str(file)).site
    lsf.configure(
        queues={site.partition_of(queue): Queue() for queue in site.queues},
        hosts=dict.fromkeys(("n1", "n2"), Host("0,1,2,3,4,5,6,7", slots=128)),
        memory_scope=site.lsf.memory_scope or "host",
        memory_unit=site.lsf.memory_unit or "KB",
        gpu_scope="host",
    )
    queue = next(queue for queue in site.open_queues() if (site.rules_for(queue).max_nodes or 2) > 1)
    job = small_job(site, queue, nodes=2, gpus=4) | {"memory": "64GB"}
    request = lsf.request(lsf.submit(render(job, file), "-H"))
    assert [*request.gpus.values()] == [job["gpus_per_node"]] * 2
    assert [*request.memory_mb.values()] == ([0, 0] if site.memory_per_cpu else [64 << 10] * 2)
