"""torchrun and its like, which start the workers of one node and then wait for the other nodes."""

import re
from typing import NamedTuple

from hpcgen.scripts.lint.calls import Call

_STARTER = re.compile(
    r"(?:^|(?<=[\s/;&]))(torchrun|torch\.distributed\.(?:run|launch)|accelerate[ -]launch|accelerate\.commands\.launch"
    r"|(?<!-)deepspeed(?= +(?:-|\S+\.py\b))|tune run)(?= )"
)
_SUBSTITUTION = re.compile(r"\$\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)")
_END_OF_OPTIONS = re.compile(r"(?P<program>(?<!\S)\S*\.py\b| -m | --module )|;|&&|$")
_ONLY_NAMES_IT = re.compile(r"(?:^|[\s/])(?:echo|printf|which|type|grep|pkill|pgrep|install|module|activate) ")


class Starter(NamedTuple):
    call: Call
    name: str
    before: str
    """The command's text up to it."""
    options: str
    has_all_options: bool
    """False where a variable may hold more, or the program is not in sight."""

    def option(self, names: str) -> str | None:
        """The last value of the options that a pattern matches; empty for a flag."""
        values = re.findall(rf" --(?:{names.replace('_', '[-_]')})(?:[= ](?!-)(\S+)|(?!\S))", self.options)
        return values[-1] if values else None


def find_starter(call: Call) -> Starter | None:
    if not (found := _STARTER.search(call.text)):
        return None
    before, rest = call.text[: found.start()], call.text[found.end() :]
    # After the user's program, the word is one of its arguments.
    if _ONLY_NAMES_IT.search(re.split(";|&&", before)[-1]) or ".py " in before:
        return None
    options, program, _ = _END_OF_OPTIONS.split(_SUBSTITUTION.sub("$_", rest), maxsplit=1)
    is_open = re.search(r"(?<!\S)\\?\$", re.sub(r"--[\w-]+ [^\s-]\S*", "", options))
    return Starter(call, found[1], before, options, bool(program) and not is_open)
