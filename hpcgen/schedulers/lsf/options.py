"""How bsub reads and how to write a `#BSUB` line. Its rules are not the shell's: nothing is escaped or expanded."""

import re
from collections import deque

from hpcgen.errors import BadValue
from hpcgen.model import Directive, require_one_line
from hpcgen.schedulers.lsf import DESCRIPTOR
from hpcgen.spec.schedulers import belongs_elsewhere

PREFIX = DESCRIPTOR.prefix

FLAGS = frozenset(
    """-ar -B -datachk -H -h -help -hl -I -Ip -Is -IS -ISp -ISs -IX -K -N -Ne -r -rn -ti -tty -ul -V -x -XF
    -Zs""".split()  # noqa: SIM905
)
WITH_VALUE = frozenset(
    """-a -alloc_flags -app -b -C -c -clusters -cn_cu -cn_mem -core_isolation -csm -cwd -D -data -datagrp -E -e -env
    -eo -Ep -eptl -ext -extsched -F -f -freq -G -g -gpu -hostfile -i -is -J -Jd -jobaff -jsdl -jsdl_strict -jsm -json
    -k -L -ln_mem -ln_slots -Lp -M -m -mig -n -network -nnodes -notify -o -oo -outdir -P -p -pack -ptl -Q -q -R -rcacct
    -rnc -S -s -sla -smt -sp -stage -step_cgroup -T -t -U -u -v -W -w -wa -We -wt -yaml""".split()  # noqa: SIM905
)

_MAX_BYTES = {"-L": 58, "-P": 511, "-u": 511, "-g": 512}
_MAX_BYTES |= dict.fromkeys(("-J", "-Jd", "-o", "-oo", "-e", "-eo", "-i", "-is", "-env"), 4094)
_PLAIN = re.compile(r"[\w@%+:,./-]+", re.ASCII)
_WORD = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^\s"']\S*)|(?P<unclosed>\S))""")
_COMMENT = re.compile(r"""(?:^|(?<=\s))#""")


def split_words(text: str) -> list[str]:
    """The words after `#BSUB`. A `#` at the start of a word begins a comment, even inside quotes."""
    words = []
    for word in _WORD.finditer(_COMMENT.split(text, maxsplit=1)[0].rstrip()):
        if word["unclosed"]:
            raise BadValue("a quote is never closed", "LSF has no escapes, and ` #` ends the line even inside quotes.")
        words.append(word[word.lastindex or 0])
    return words


def split(text: str) -> list[Directive]:
    words = deque(split_words(re.sub(r"^\s*#\s*BSUB\b", "", text)))
    directives = []
    while words:
        option = words.popleft()
        if not option.startswith("-") or option == "-":
            remedy = "Start with an option, and quote a value that holds a space. LSF would drop every later directive."
            raise BadValue(f"`{option}` is not an option", remedy)
        if option.startswith("--"):
            raise BadValue(f"`{option}` is not an LSF option", belongs_elsewhere(DESCRIPTOR.name))
        if option not in FLAGS and option not in WITH_VALUE and re.match(r"-[nWM][0-9]", option):
            words.appendleft(option[2:])
            option = option[:2]
        has_value = option in WITH_VALUE or (option not in FLAGS and words and not words[0].startswith("-"))
        if has_value and not words:
            raise BadValue(f"`{option}` needs a value")
        directives.append(Directive(option, words.popleft() if has_value else None))
    return directives


def require_length(directive: Directive) -> None:
    option, value = directive.option, directive.value or ""
    if option in _MAX_BYTES and len(value.encode(errors="replace")) > _MAX_BYTES[option]:
        raise BadValue(f"LSF takes at most {_MAX_BYTES[option]} bytes for {option}", "Shorten it.")


def spell(directive: Directive) -> str:
    option, value = directive.option, directive.value
    if value is None:
        return f"{PREFIX} {option}"
    require_length(directive)
    if _PLAIN.fullmatch(value):
        return f"{PREFIX} {option} {value}"
    require_one_line(value)
    if _COMMENT.search(value):
        raise BadValue("LSF reads a `#` at the start of a word as a comment, even inside quotes", "Remove it.")
    if '"' in value and "'" in value:
        raise BadValue("an LSF directive cannot hold both kinds of quote", "Remove one kind.")
    if value.endswith("\\"):
        raise BadValue("an LSF directive cannot end in a backslash", "Remove it.")
    mark = "'" if '"' in value else '"'
    return f"{PREFIX} {option} {mark}{value}{mark}"
