"""How commands read their options, and how bsub finds them in a script."""

import re

from .site import Refusal

BSUB_FLAGS = "-B -H -K -N -Ne -Zs -datachk -hl -r -rn -ti -x"
BSUB_VALUED = (
    "-C -D -F -G -J -Jd -L -M -P -Q -R -S -T -U -W -We -a -alloc_flags -app -b -c -core_isolation -csm -cwd -e -env "
    "-eo -g -gpu -jsm -m -n -nnodes -o -oo -outdir -p -ptl -q -sla -smt -sp -t -u -v -w -wa -wt"
)
_DIRECTIVE = re.compile(r"[ \t]*#[ \t]*BSUB(.*)")
_WORD = re.compile(r""""([^"]*)"|'([^']*)'|(\S+)""", re.ASCII)


def split_options(words, flags="", valued=""):
    """Return the leading options as (name, value) pairs, and the words from the first non-option on."""
    words, pairs = list(words), []
    while words and words[0].startswith("-"):
        name = words.pop(0)
        if name in flags.split():
            pairs.append((name, True))
        elif name not in valued.split():
            raise Refusal(f"{name}: illegal option")
        elif not words:
            raise Refusal(f"{name}: option requires an argument")
        else:
            pairs.append((name, words.pop(0)))
    return pairs, words


def mixed_options(words, flags="", valued=""):
    """As split_options, for commands whose operands may stand among the options."""
    options, operands = {}, []
    while words:
        pairs, words = split_options(words, flags, valued)
        options.update(pairs)
        operands += words[:1]
        words = words[1:]
    return options, operands


def directive_words(script):
    """bsub knows no shell: it reads to the end of the file, here-documents and all."""
    for line in script.replace("\\\n", "").split("\n"):
        directive = _DIRECTIVE.match(line)
        for found in _WORD.finditer(directive[1] if directive else ""):
            word = found[found.lastindex]
            if word.startswith("#"):
                break
            if found[3] and word[0] in "\"'":
                raise Refusal(f"Unmatched quote in <{line}>")
            yield word


def _collect(pairs):
    options = {}
    for name, value in pairs:
        if name == "-R":
            options.setdefault(name, []).append(value)
        elif name not in options or name in ("-J", "-P") or value is True:
            options[name] = value
        elif name != "-W":
            raise Refusal(f"{name}: option given twice")
    return options


def bsub_options(command_line, script):
    """Merge both sources. In a script, a stray word silently ends the options."""
    directives, _lost = split_options(directive_words(script), BSUB_FLAGS, BSUB_VALUED)
    return _collect(directives) | _collect(command_line)


def spooled_text(script):
    """The script travels in a here-document, which this line ends."""
    return re.split(r"^_USER_SCRIPT_$", script, maxsplit=1, flags=re.MULTILINE)[0]


def interpreter(script):
    if not script.startswith("#!"):
        return ["/bin/sh"]
    # As for the kernel, all that follows the program is one argument, and a carriage return is no space.
    return re.split(r"[ \t]+", script[2:].split("\n")[0].strip(" \t"), maxsplit=1)
