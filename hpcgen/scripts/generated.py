"""All that the reader knows of the scripts that hpcgen writes, in this release and in earlier ones."""

import re

from hpcgen.schedulers.reading import Use
from hpcgen.scripts.launches import NAMES_A_LAUNCHER, STARTS_WORKERS, find_launches
from hpcgen.shell.scanner import Body

_USERS_FUNCTIONS = ("hpcgen_job", "hpcgen_cleanup", "hpcgen_own_cleanup")


def is_generated(script: Body) -> bool:
    return "hpcgen_job" in script.functions and "\n# Written by hpcgen " in script.text


def users_lines(script: Body) -> str:
    """The text with spaces in place of hpcgen's own, so that every line and offset stays where it is."""
    text = re.sub(".", " ", script.text)
    for span in filter(None, map(script.functions.get, _USERS_FUNCTIONS)):
        text = text[: span.start] + script.text[span.start : span.stop] + text[span.stop :]
    return text


def use_of(script: Body, users: Body) -> Use:
    settings = (pair for command in script.commands if not command.nested for pair in command.assignments())
    sizes = {name: int(value.text) for name, value in settings if re.fullmatch("[0-9]{1,9}", value.text)}
    nodes = sizes.get("HPCGEN_NODES") or sizes.get("hpcgen_nodes", 0)
    launches = find_launches([*script.commands, *script.listed])
    has_launcher = any(users.text[launch.word.start] == " " for launch in launches)
    has_launcher |= "hpcgen_node" in script.functions or "hpcgen_per_node" in sizes
    # A site may call its launcher anything, but several nodes need one. Without, HPCGEN_NPROC counts GPUs.
    if not (has_launcher or (nodes > 1 and "hpcgen_launch" in script.functions)):
        return Use(launches=bool(NAMES_A_LAUNCHER.search(users.code)))
    if STARTS_WORKERS.search(script.code) and re.search("--nproc.per.node|--num_(gpus|proc)", script.code):
        return Use(launches=True, ranks=0)
    return Use(launches=True, ranks=nodes * sizes.get("hpcgen_per_node", sizes.get("HPCGEN_NPROC", 0)) or None)
