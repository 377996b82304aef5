"""A topology as JSON, and reading a saved one in either form."""

import json
import os
from dataclasses import asdict
from typing import Any

from hpcgen.errors import Origin, refusal
from hpcgen.files import display_name, read_bytes
from hpcgen.shell import quoting
from hpcgen.topology.matrix import SAVE_AGAIN, parse_matrix
from hpcgen.topology.model import Gpu, NumaNode, Topology
from hpcgen.units import format_ids, parse_ids

_SAVE_JSON_AGAIN = "Save it with `hpcgen topology --json > FILE`."


def read_topology(path: str | os.PathLike[str]) -> Topology:
    """Read what `nvidia-smi topo -m` or `hpcgen topology --json` wrote."""
    source, content = quoting.comment(display_name(path)), read_bytes(path)
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise refusal("this is not UTF-8 text", SAVE_AGAIN, Origin(source, line)) from None
    if not text.lstrip().startswith("{"):
        return parse_matrix(text, source)
    try:
        return _from_json(json.loads(text), source)
    except json.JSONDecodeError as error:
        raise refusal(f"this is not whole JSON: {error.msg}", _SAVE_JSON_AGAIN, Origin(source, error.lineno)) from None
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError):
        raise refusal("this JSON is not a topology", _SAVE_JSON_AGAIN, Origin(source, 1)) from None


def as_json(topology: Topology) -> dict[str, object]:
    return {
        "source": topology.source,
        "vendor": topology.vendor if topology.gpus else None,
        "gpus": [asdict(gpu) | {"cpus": format_ids(gpu.cpus) or None} for gpu in topology.gpus],
        "numa_nodes": [
            {
                "index": node.index,
                "cpus": format_ids(node.cpus),
                "cores": [format_ids(core) for core in node.cores],
                "memory_mb": node.memory_mb,
                "distances": node.distances,
            }
            for node in topology.nodes
        ]
        or None,
    }


def _number(value: object) -> int:
    (number,) = parse_ids(str(value))
    return number


def _from_json(data: Any, source: str) -> Topology:
    gpus = tuple(
        Gpu(
            index=_number(gpu["index"]),
            numa=None if gpu.get("numa") is None else _number(gpu["numa"]),
            cpus=parse_ids(gpu["cpus"] or ""),
            links={int(peer): str(link) for peer, link in gpu.get("links", {}).items()},
            nics=tuple(map(str, gpu.get("nics", ()))),
            busy=None if gpu.get("busy") is None else bool(gpu["busy"]),
            **{key: str(gpu[key]) for key in ("name", "uuid", "bus_id") if gpu.get(key)},
        )
        for gpu in data["gpus"]
    )
    if len({gpu.index for gpu in gpus}) < len(gpus):
        raise ValueError("a GPU is listed twice")
    nodes = tuple(
        NumaNode(
            index=_number(node["index"]),
            cores=tuple(filter(None, map(parse_ids, node["cores"]))),
            distances={int(other): _number(distance) for other, distance in node["distances"].items()},
            memory_mb=None if node["memory_mb"] is None else int(node["memory_mb"]),
        )
        for node in data.get("numa_nodes") or ()
    )
    return Topology(source, gpus, nodes, str(data.get("vendor") or "nvidia"))
