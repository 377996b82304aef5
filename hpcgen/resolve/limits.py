"""A site's limits, checked against what a job or a hand-written script asks for."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from hpcgen.errors import counted, did_you_mean
from hpcgen.model import Request
from hpcgen.spec.site import NodeType, Rules, Site
from hpcgen.units import divide_up, format_duration, format_size

_ANY_NODE = NodeType.model_construct()
_CHECKED = frozenset(
    {"node", "gpu_modes", "dedicated_gpus", "memory_per_cpu"}
    | {key for key in Rules.model_fields if key.startswith(("max_", "min_"))}
)


class Breach(NamedTuple):
    key: str
    """The job key to change."""
    start: str
    remedy: str
    where: str = ""
    end: str = ""
    """The message is `START in WHERE END`, or with no start `WHERE END`."""
    needs_layout: bool = False
    """Whether it holds only if the request's spread over nodes is right, which for a script may be a guess."""
    job_advice: str = ""
    """The end of the remedy, if that suits only a job file."""
    what: str = ""
    """What is counted, where a key has several limits."""

    @property
    def message(self) -> str:
        return f"{' in '.join(filter(None, (self.start, self.where)))}{self.end}"

    @property
    def brief(self) -> str:
        """The message for a list that names the queue already."""
        return f"{self.start or 'it'}{self.end}"


def breaches(request: Request, site: Site, queue: str | None, gpu_memory: int | None = None) -> list[Breach]:
    """Each rule that the request breaks in a queue of the site, or in the site as a whole."""
    rules = site.rules_for(queue, request.gpu_model)
    if not rules.model_fields_set & _CHECKED and not site.gpu_models:
        return []
    where = f"queue `{queue}`" if queue else "this site"
    nodes = [site.node_types[name].for_model(request.gpu_model) for name in rules.node] or [_ANY_NODE]
    # One node type must hold all of the request. If none does, the nearest says why.
    nodes.sort(key=lambda node: _overshoot(request, gpu_memory, node))
    by_node = ([*_amounts(request, rules, node, where), *_gpu_memory(gpu_memory, node, where)] for node in nodes)
    return [
        *_time(request, rules, where),
        *min(by_node, key=len),
        *_memory_from_cpus(request, rules, where),
        *_gpu_kind(request, site, rules, nodes, where),
    ]


def _overshoot(request: Request, gpu_memory: int | None, node: NodeType) -> float:
    """How many times too small the node is, where it is tightest."""
    wanted = (request.gpus_per_node, request.cpus_per_node, request.memory_per_node, gpu_memory)
    sizes = (node.gpus, node.usable_cpus, node.memory, node.gpu_memory)
    pairs = [(amount, size) for amount, size in zip(wanted, sizes, strict=True) if amount and size is not None]
    return max((amount / size if size else math.inf for amount, size in pairs), default=0)


def _time(request: Request, rules: Rules, where: str) -> Iterator[Breach]:
    if not request.walltime:
        return
    bands = sorted(rules.max_walltime_by_nodes.items())
    in_band = next((limit for nodes, limit in bands if request.nodes <= nodes), bands[-1][1] if bands else None)
    limit = min(filter(None, (in_band, rules.max_walltime)), default=None)
    if limit and request.walltime > limit:
        size = f" for jobs of {counted(request.nodes, 'node')}" if limit == in_band else ""
        remedy = f"Ask for at most {format_duration(limit)}"
        larger = [band for band, longer in itertools.pairwise(bands) if longer[1] >= request.walltime]
        larger = [band for band in larger if request.nodes <= band[0] < (rules.max_nodes or math.inf)]
        if larger and request.walltime <= (rules.max_walltime or math.inf):
            remedy += f", or for at least {larger[0][0] + 1} nodes"
        message = f"{format_duration(request.walltime)} is over the limit of {format_duration(limit)}{size}"
        yield Breach("walltime", message, f"{remedy}.", where)


def _amounts(request: Request, rules: Rules, node: NodeType, where: str) -> Iterator[Breach]:
    nodes, gpus, cpus = request.nodes, request.gpus_per_node, request.cpus_per_node
    memory = request.memory_per_node or 0

    def least(*limits: int | None) -> int | None:
        return min((limit for limit in limits if limit is not None), default=None)

    most_gpus = least(rules.max_gpus_per_node, node.gpus)
    # Key, what is counted, the amount, its bounds, and how to write it.
    table: list[tuple[str, str, int, int | None, int | None, Callable[[int], str]]] = [
        ("nodes", "nodes", nodes, rules.min_nodes, rules.max_nodes, str),
        ("gpus_per_node", "GPUs per node", gpus, rules.min_gpus_per_node, most_gpus, str),
        ("gpus_per_node", "GPUs in all", gpus * nodes, rules.min_gpus, rules.max_gpus, str),
        ("cpus_per_task", "CPUs per node", cpus, None, least(rules.max_cpus_per_node, node.usable_cpus), str),
        ("cpus_per_task", "CPUs in all", cpus * nodes, rules.min_cpus, rules.max_cpus, str),
        ("cpus_per_task", "CPUs per GPU", gpus and divide_up(cpus, gpus), None, rules.max_cpus_per_gpu, str),
        ("memory", "per node", memory, None, least(rules.max_memory_per_node, node.memory), format_size),
        ("memory", "in all", memory * nodes, None, rules.max_memory, format_size),
        ("memory", "per GPU", gpus and divide_up(memory, gpus), None, rules.max_memory_per_gpu, format_size),
    ]
    for key, what, amount, low, high, spell in table:
        needs_layout = key in ("nodes", "memory") or what in ("CPUs per node", "CPUs per GPU")
        if high is not None and amount > high:
            advice = ""
            remedy = f"Ask for at most {_phrase(spell(high), what)}." if high else "Name another queue."
            if what == "CPUs per node" and node.reserved_cpus and high == node.usable_cpus:
                remedy += f" The other {(node.cpus or 0) - high} are reserved."
            if what == "GPUs per node" and high and not gpus * nodes % high:
                spread = gpus * nodes // high
                if spread <= (rules.max_nodes or spread) and gpus * nodes <= (rules.max_gpus or math.inf):
                    advice = f" `nodes: {spread}` with `gpus_per_node: {high}` gives the same total."
            message = f"{_phrase(spell(amount), what)} is over the limit of {spell(high)}"
            yield Breach(key, message, remedy + advice, where, "", needs_layout, advice, what)
        elif low is not None and amount < low:
            message = f"{_phrase(spell(amount), what)} is under the minimum of {spell(low)}"
            remedy = f"Ask for at least {_phrase(spell(low), what)}."
            yield Breach(key, message, remedy, where, needs_layout=needs_layout or what == "CPUs in all", what=what)


def _phrase(amount: str, what: str) -> str:
    return f"{amount} {what.replace('s', '', 1) if amount == '1' else what}"


def _gpu_memory(megabytes: int | None, node: NodeType, where: str) -> Iterator[Breach]:
    if megabytes and node.gpu_memory and megabytes > node.gpu_memory:
        has = format_size(node.gpu_memory)
        end = f" have {has}, not {format_size(megabytes)}"
        yield Breach("gpu.memory", "the GPUs", f"Ask for at most {has}.", where, end)


def _memory_from_cpus(request: Request, rules: Rules, where: str) -> Iterator[Breach]:
    wanted, each = request.memory_per_node or 0, rules.memory_per_cpu
    if each and wanted > (given := each * request.cpus_per_node):
        end = f", so the job would get only {format_size(given)}"
        remedy = f"Ask for at least {divide_up(wanted, each)} CPUs per node, or for at most {format_size(given)}."
        yield Breach("memory", f"each CPU brings {format_size(each)}", remedy, where, end, needs_layout=True)


def _gpu_kind(request: Request, site: Site, rules: Rules, nodes: list[NodeType], where: str) -> Iterator[Breach]:
    if not request.gpus_per_node:
        return
    if rules.gpu_modes and request.gpu_mode not in rules.gpu_modes:
        remedy = f"Use {' or '.join(rules.gpu_modes)}."
        yield Breach("gpu.mode", "", remedy, where, f" does not allow {request.gpu_mode}")
    if rules.dedicated_gpus and not request.gpu_dedicated:
        yield Breach("gpu.dedicated", "", "Write `true`, or leave it out.", where, " does not let jobs share a GPU")
    if not (model := request.gpu_model):
        return
    each = [node.models for node in nodes if node.gpus != 0]
    here = {name for models in each for name in models or ()}
    if site.gpu_models and model not in (known := site.known_gpu_models):
        remedy = f"{did_you_mean(model, known)} The models are {', '.join(sorted(known))}.".strip()
        yield Breach("gpu.model", f"this site has no GPU model named `{model}`", remedy)
    elif each and None not in each and model not in here:
        end = f" has {' and '.join(sorted(here)) or 'unnamed'} GPUs, not {model}"
        yield Breach("gpu.model", "", "Name another model or queue.", where, end)
