"""A script's request against a site's rules."""

from hpcgen.errors import did_you_mean
from hpcgen.model import Request
from hpcgen.resolve.limits import breaches
from hpcgen.schedulers.reading import Reading
from hpcgen.spec.profiles import Profile
from hpcgen.spec.schedulers import DESCRIPTORS
from hpcgen.spec.site import Site
from hpcgen.units import divide_up

# The keys for which a header has an option of the same meaning.
_REQUIRABLE = ("account", "queue", "qos", "walltime", "name")


def check_site(reading: Reading, profile: Profile) -> None:
    site, findings = profile.site, reading.header.findings
    given = {key: value for part in reading.parts for key, value in part.keys.items()}
    names = (reading.queue or site.default_queue or "").split(",")
    queues = {name: site.queue_named(name, given.get("qos", "")) for name in names if name and site.queues}
    for name in (name for name, key in queues.items() if not key):
        remedy = f"{did_you_mean(name, site.queues)} The queues are {', '.join(site.queues)}.".strip()
        findings.error("site-limit", reading.line_of("queue"), f"the profile has no queue named `{name}`", remedy)
    # The job runs if it fits one of its queues.
    candidates: list[str | None] = [key for key in queues.values() if key]
    request = _request(reading, site)
    by_queue = {queue: breaches(request, site, queue) for queue in candidates or [None]}
    queue = min(by_queue, key=lambda key: len(by_queue[key]))
    for breach in by_queue[queue]:
        unknown = breach.needs_layout and not reading.nodes
        if not unknown and (reading.gpus_per_node or not reading.whole_nodes or breach.key != "gpus_per_node"):
            line = reading.line_of(breach.key.partition(".")[0]) or reading.line_of(breach.key)
            findings.error("site-limit", line, breach.message, breach.remedy.removesuffix(breach.job_advice))
    for key in site.rules_for(queue).require:
        if key in _REQUIRABLE and key not in given and not (key == "queue" and site.default_queue):
            findings.error("site-limit", None, f"this site refuses a job with no {key}", "Add its directive.")
    if array := reading.array:
        what, value, limit = "index", array.last, site.max_array_index
        if DESCRIPTORS[profile.scheduler].limits_array_size:
            what, value, limit = "size", array.size, limit + 1
        message = f"the {what} {value} is over the limit of {limit} at this site"
        if value > limit:
            findings.error("site-limit", reading.line_of("array"), message, "Split the array.")


def _request(reading: Reading, site: Site) -> Request:
    nodes = reading.nodes or 1
    # A script names a model as the scheduler does, and the profile as a job file does.
    spellings = {spelt: name for name, model in site.gpu_models.items() for spelt in vars(model).values() if spelt}
    return Request(
        nodes,
        divide_up(reading.ranks or 1, nodes),
        divide_up(reading.cpus or 1, nodes),
        reading.gpus_per_node or 0,
        reading.memory,
        reading.walltime,
        reading.gpu_mode,
        reading.gpu_dedicated,
        spellings.get(reading.gpu_model or ""),
    )
