"""Reads the output of `nvidia-smi topo -m`, as it is redirected or pasted."""

import re
from itertools import pairwise

from hpcgen.errors import BadValue, Origin, note, refusal
from hpcgen.topology.model import Gpu, Topology, link_quality
from hpcgen.units import parse_ids

SAVE_AGAIN = "Save it with `nvidia-smi topo -m > FILE` on a whole compute node."

_CPUS, _NUMA, _OWN_NUMA = "CPU Affinity", "NUMA Affinity", "GPU NUMA ID"
_UNDERLINING = re.compile(r"(?:\x1b|\^\[|\ufffd)?\[\d{1,2}m")
_QUOTING = re.compile(r"^ *(?:[#>]+|\d+:) ?")  # a comment, a mail, or `srun --label`
_HEADER = re.compile(r"\s*GPU\d{1,4}\s+(?:GPU\d|CPU\s+Affinity|(?!X\s|NV\d)\S.*CPU\s+Affinity)")
_GPU = re.compile(r"GPU(\d{1,4})")
_LINK = re.compile(r"X|SYS|SOC|NODE|PHB|PXB|PIX|NV\d{1,3}")


def parse_matrix(text: str, source: str) -> Topology:
    lines = [_plain(line) for line in text.splitlines()]
    starts = [number for number, line in enumerate(lines, 1) if _HEADER.match(line)]
    if not starts:
        first = next((number for number, line in enumerate(lines, 1) if line.strip()), 1)
        message = "this is not the output of `nvidia-smi topo -m`: no header such as `GPU0 GPU1 CPU Affinity` follows"
        raise refusal(message, SAVE_AGAIN, Origin(source, first))
    notes = [note("only the first matrix is read", origin=Origin(source, at)) for at in starts[1:2]]
    names, *titles = re.split(f"(?={_CPUS}|{_NUMA}|{_OWN_NUMA})", " ".join(lines[starts[0] - 1].split()))
    devices, columns = names.split(), [title.strip() for title in titles]
    if odd := [column for column in columns if column not in (_CPUS, _NUMA, _OWN_NUMA)]:
        raise refusal(f"`{odd[0][:40]}` is not a column that nvidia-smi prints", SAVE_AGAIN, Origin(source, starts[0]))
    adapters = dict(re.findall(r"^[ \t]*(NIC\d+): *(\S+)", "\n".join(lines), re.MULTILINE))

    gpus: dict[str, Gpu] = {}
    last = starts[0]
    for number, line in enumerate(lines[last : starts[1] - 1 if starts[1:] else None], last + 1):
        name = next(iter(line.split()), "")
        if name not in devices and not (_GPU.fullmatch(name) and _LINK.search(line)):
            continue
        last = number
        try:
            if name in gpus or name not in devices:
                raise BadValue(f"the header has no column for {'a second' if name in gpus else 'this'} {name}")
            if gpu := _read_row(line, devices, columns, adapters):
                gpus[name] = gpu
                ends_the_file = number == len(lines) and not text.endswith("\n")
                if ends_the_file and _LINK.fullmatch(line.split()[-1]) and any(row.cpus for row in gpus.values()):
                    raise BadValue(f"the row of {name} is cut short: it has no {_CPUS}")
        except BadValue as error:
            raise refusal(str(error), SAVE_AGAIN, Origin(source, number)) from None
    if missing := [name for name in devices if _GPU.fullmatch(name) and name not in gpus]:
        raise refusal(f"the matrix ends here, with no row for {missing[0]}", SAVE_AGAIN, Origin(source, last))

    if blank := [name for name, gpu in gpus.items() if not gpu.cpus]:
        message = f"no CPUs are listed for {', '.join(blank)}; inside a job, nvidia-smi shows only the job's CPUs"
        notes.append(note(message, SAVE_AGAIN, Origin(source)))
    return Topology(source, tuple(sorted(gpus.values(), key=lambda gpu: gpu.index)), notes=tuple(notes))


def _plain(line: str) -> str:
    return _QUOTING.sub("", _UNDERLINING.sub("", line)).replace("|", " ").expandtabs()


def _read_row(line: str, devices: list[str], columns: list[str], adapters: dict[str, str]) -> Gpu | None:
    """The row's GPU, or None for a network adapter."""
    words = list(re.finditer(r"\S+", line))
    name, width = words[0][0], len(devices) + 1
    links = dict(zip(devices, (word[0].replace("SOC", "SYS") for word in words[1:]), strict=False))
    for device, link in links.items():
        if not _LINK.fullmatch(link) or (link == "X") != (device == name):
            raise BadValue(f"`{link[:40]}` cannot be the link between {name} and {device}")
    if len(words) < width:
        raise BadValue(f"the row of {name} is cut short: it has {len(links)} of its {width - 1} links")
    if not (gpu := _GPU.fullmatch(name)):
        return None

    values = _affinities(words[:width], words[width:], columns)
    peers = {int(peer[1]): link for device, link in links.items() if (peer := _GPU.fullmatch(device)) and link != "X"}
    nics = {device: link_quality(link) for device, link in links.items() if not _GPU.fullmatch(device)}
    best = max([link_quality("NODE"), *nics.values()])
    return Gpu(
        index=int(gpu[1]),
        numa=_numa_node(values.get(_NUMA, ""), values.get(_OWN_NUMA, "")),
        cpus=parse_ids(values.get(_CPUS, "")),
        links=peers,
        nics=tuple(adapters.get(nic, nic) for nic, quality in nics.items() if quality == best),
    )


def _affinities(links: list[re.Match[str]], rest: list[re.Match[str]], columns: list[str]) -> dict[str, str]:
    """The columns after the links. Inside a job the leading ones can be blank, which shifts the words."""
    values = re.sub(r", ", ",", " ".join(word[0] for word in rest)).split()
    if len(values) > len(columns):
        raise BadValue(f"`{values[len(columns)][:40]}` stands under no column of the header")
    if values and len(values) < len(columns):
        pitch = max(right.start() - left.start() for left, right in pairwise(links))
        after_a_gap = rest[0].start() - links[-1].start() > pitch + 1
        # Where the spacing is lost, the last column's usual value still shows that the row is whole.
        ends_as_usual = columns[-1] == _OWN_NUMA and re.fullmatch(r"(\d{1,2} )?N/A", " ".join(values))
        if not (after_a_gap or ends_as_usual):
            raise BadValue(f"the row of {links[0][0]} is cut short: it has no {columns[len(values)]}")
    elif not values and _OWN_NUMA in columns:
        raise BadValue(f"the row of {links[0][0]} is cut short: it has no {_CPUS}")
    for value in values:
        if value != "N/A":
            parse_ids(value)
    named = zip(reversed(columns), reversed(values), strict=False)
    return {column: value for column, value in named if value != "N/A"}


def _numa_node(near: str, own: str) -> int | None:
    nodes = parse_ids(near)
    # Grace Hopper adds the nodes of the GPU's own memory, as in `0,5-11`. Other lists mean that no node is nearer.
    with_gpu_memory = own or re.fullmatch(r"\d+,\d+-\d+", near)
    return nodes[0] if len(nodes) == 1 or (nodes and with_gpu_memory) else None
