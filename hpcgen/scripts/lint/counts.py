"""How many ranks a launch starts, where the script leaves no doubt."""

import re

from hpcgen.schedulers.reading import Reading
from hpcgen.scripts.launches import Launch
from hpcgen.scripts.source import Script
from hpcgen.units import divide_up

CHORES = ("hostname", "mkdir", "cp")
"""Programs that a script launches around its work, and that use no GPU."""

_COUNTS_RANKS = ("srun", "mpirun", "mpiexec", "orterun")


def ranks_per_node(script: Script, reading: Reading, launch: Launch) -> int | None:
    if launch.launcher not in _COUNTS_RANKS:
        return None
    if launch.per_node:
        return script.constants.number(launch.per_node)
    total = _total(script, reading, launch)
    return divide_up(total, reading.nodes) if total and reading.nodes else None


def ranks_in_all(script: Script, reading: Reading, launch: Launch) -> int | None:
    number = script.constants.number
    if launch.launcher == "jsrun":
        sets, each = number(launch.option("-n", "--nrs")), number(launch.option("-a", "--tasks_per_rs") or "1")
        return number(launch.total) if launch.total else sets and each and sets * each
    if launch.launcher not in _COUNTS_RANKS:
        return None
    narrowed = launch.option("-N", "--nodes", "-w", "--nodelist") if launch.launcher == "srun" else None
    if launch.total or not (narrowed or launch.per_node):
        return _total(script, reading, launch)
    # Given no count, srun starts the header's tasks, even on fewer nodes.
    if launch.launcher == "srun" and script.header.get(*script.options.tasks):
        return None
    nodes, each = number(narrowed) if narrowed else reading.nodes, number(launch.per_node or "1")
    return nodes and each and nodes * each


def _total(script: Script, reading: Reading, launch: Launch) -> int | None:
    if launch.total is None:
        return None if launch.is_mapped else reading.tasks
    all_tasks = set(re.findall(r"\w+", launch.total)) & set(script.dialect.task_counts)
    return reading.tasks if all_tasks else script.constants.number(launch.total)
