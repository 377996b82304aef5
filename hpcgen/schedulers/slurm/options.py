"""How sbatch reads and how to write an `#SBATCH` line."""

import itertools
import re
from collections import deque

from hpcgen.errors import BadValue
from hpcgen.model import Directive, require_one_line
from hpcgen.schedulers.slurm import DESCRIPTOR
from hpcgen.spec.schedulers import belongs_elsewhere

PREFIX = DESCRIPTOR.prefix

SHORT = {
    "-A": "--account",
    "-a": "--array",
    "-B": "--extra-node-info",
    "-b": "--begin",
    "-C": "--constraint",
    "-c": "--cpus-per-task",
    "-D": "--chdir",
    "-d": "--dependency",
    "-e": "--error",
    "-F": "--nodefile",
    "-G": "--gpus",
    "-H": "--hold",
    "-h": "--help",
    "-i": "--input",
    "-J": "--job-name",
    "-k": "--no-kill",
    "-L": "--licenses",
    "-M": "--clusters",
    "-m": "--distribution",
    "-N": "--nodes",
    "-n": "--ntasks",
    "-O": "--overcommit",
    "-o": "--output",
    "-p": "--partition",
    "-Q": "--quiet",
    "-q": "--qos",
    "-S": "--core-spec",
    "-s": "--oversubscribe",
    "-t": "--time",
    "-V": "--version",
    "-v": "--verbose",
    "-W": "--wait",
    "-w": "--nodelist",
    "-x": "--exclude",
}


def _long(names: str) -> frozenset[str]:
    return frozenset(f"--{name}" for name in names.split())


FLAGS = _long(
    """consolidate-segments contiguous external help hold ignore-pbs no-requeue overcommit oversubscribe parsable quiet
    reboot spread-job spread-segments stepmgr test-only usage use-min-nodes verbose version wait"""
)
# These take a value only after `=`.
OPTIONAL_VALUE = _long("exclusive get-user-env nice no-kill oom-kill-step propagate requeue resv-ports")
WITH_VALUE = _long(
    """account acctg-freq array autocomplete batch bb bbf begin chdir cluster-constraint clusters comment constraint
    container container-id container-type context core-spec cores-per-socket cpu-freq cpus-per-gpu cpus-per-task
    deadline delay-boot dependency distribution error exclude export export-file extra extra-node-info gid gpu-bind
    gpu-freq gpus gpus-per-node gpus-per-socket gpus-per-task gres gres-flags hint input job-name kill-on-invalid-dep
    licenses mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mem-update mincpus network nodefile
    nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket open-mode output partition
    power prefer priority profile qos reservation resources segment signal sockets-per-node switches thread-spec
    threads-per-core time time-min tmp tres-bind tres-per-task uid wait-all-nodes wckey wrap"""
)
KNOWN = FLAGS | OPTIONAL_VALUE | WITH_VALUE

# Spellings that sbatch takes but its manual leaves out.
_SYNONYMS = {
    "--tasks-per-node": "--ntasks-per-node",
    "--cluster": "--clusters",
    "--ntasks-per-tres": "--ntasks-per-gpu",
}
_PLAIN = re.compile(r"[\w@%+=:,./-]+", re.ASCII)
_WORD = re.compile(r"""(?:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\\\S|\\(?!\S)|[^\s"'#\\])+|(?P<other>\S)""")
_QUOTING = re.compile(r""""((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|\\(.?)""")


def canonical(option: str) -> str:
    """The full spelling of a short or abbreviated option. One that a plug-in may add stays as it is."""
    if option in KNOWN or not option.startswith("--"):
        return SHORT.get(option, option)
    if option in _SYNONYMS:
        return _SYNONYMS[option]
    matches = sorted({_SYNONYMS.get(name, name) for name in (*KNOWN, *_SYNONYMS) if name.startswith(option)})
    if len(matches) > 1:
        raise BadValue(f"`{option}` could be {' or '.join(matches[:4])}", "Write it in full.")
    return matches[0] if matches else option


def variable(option: str) -> str:
    """The name of the variable that stands for an option, after its SBATCH_ or SLURM_."""
    irregular = {"--array": "ARRAY_INX", "--mem": "MEM_PER_NODE", "--time": "TIMELIMIT"}
    return irregular.get(option, option[2:].upper().replace("-", "_"))


def split_words(text: str) -> list[str]:
    """The words after `#SBATCH`. A `#` outside quotes begins a comment, even inside a word."""

    def unquote(found: re.Match[str]) -> str:
        return found[3] if found[3] is not None else re.sub(r"\\(.)", r"\1", found[1] or found[2] or "")

    words = []
    for word in itertools.takewhile(lambda word: word["other"] != "#", _WORD.finditer(text)):
        if word["other"]:
            raise BadValue("a quote is never closed", "Put the value in double quotes.")
        words.append(_QUOTING.sub(unquote, word[0]))
    return words


def split(text: str) -> list[Directive]:
    words = deque(split_words(re.sub(r"^\s*#SBATCH\b", "", text)))
    directives = []
    while words:
        word = words.popleft()
        if not re.match(r"--?[^-=]", word):
            raise BadValue(f"`{word}` is not an option", "Start with an option, and quote a value that holds a space.")
        value: str | None
        if word.startswith("--"):
            name, equals, rest = word.partition("=")
            option, value = canonical(name), rest if equals else None
        elif word[:2] in SHORT:
            option, value = SHORT[word[:2]], word[2:] or None
            if value and option in FLAGS:
                words.appendleft(f"-{value}")
                value = None
        else:
            raise BadValue(f"`{word}` is not a Slurm option", belongs_elsewhere(DESCRIPTOR.name))
        if value is None and (option in WITH_VALUE or (option not in KNOWN and words and words[0][:1] != "-")):
            if not words:
                raise BadValue(f"`{word}` needs a value")
            value = words.popleft()
        directives.append(Directive(option, value))
    return directives


def spell(directive: Directive) -> str:
    option, value = directive.option, directive.value
    if not _PLAIN.fullmatch(option):
        raise BadValue(f"`{option}` is not an option")
    if value is None:
        return f"{PREFIX} {option}"
    if _PLAIN.fullmatch(value):
        return f"{PREFIX} {option}={value}"
    require_one_line(value)
    escaped = value.replace("\\", "\\\\").replace('"', '\\"')
    return f'{PREFIX} {option}="{escaped}"'
