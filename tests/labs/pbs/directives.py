"""Finds a script's directives, and splits them and command lines into options."""

import re

from .site import Refusal

_PIECE = re.compile(r"""(\s+)|"([^"]*)"|'([^']*)'|\\(.?)|([^\s"'\\]+)|(["'])""", re.ASCII | re.DOTALL)


def directives(script, prefix):
    """The words of each directive above the first command."""
    if "\r\n" in script:
        raise Refusal(1, "script contains cr, lf")
    lines = iter(script.split("\n"))
    for line in lines:
        text = line.lstrip(" \t")
        if prefix and text.startswith(prefix):
            while text.endswith("\\"):
                text = text[:-1] + next(lines, "")
            yield _words(text.removeprefix(prefix))
        elif text and not text.startswith(("#", ":")):
            return


def _words(text):
    words = [None]
    for piece in _PIECE.finditer(text):
        if piece[6]:
            raise Refusal(1, "unmatched \0")
        if piece[1]:
            words.append(None)
        else:
            words[-1] = (words[-1] or "") + piece[piece.lastindex]
    return [word for word in words if word is not None]


class Arguments:
    """Words as GNU getopt reads them. In `letters`, a colon follows each option that takes a value."""

    def __init__(self, words, letters):
        self.options, self.operands, self.errors = [], [], []
        self.command = None  # what follows --
        self.option_words = []
        rest = list(words)
        while rest:
            word = rest.pop(0)
            if word == "--":
                self.command = rest
                break
            if word.startswith("-") and word != "-":
                self.option_words.append(word)
                self._read_cluster(word[1:], rest, letters)
            else:
                self.operands.append(word)

    def _read_cluster(self, cluster, rest, letters):
        while cluster:
            letter, cluster = cluster[0], cluster[1:]
            if letter == ":" or letter not in letters:
                self.errors.append(f"invalid option -- '{letter}'")
            elif f"{letter}:" not in letters:
                self.options.append((letter, True))
            elif cluster:
                self.options.append((letter, cluster))
                return
            elif rest:
                self.option_words.append(rest[0])
                self.options.append((letter, rest.pop(0)))
            else:
                self.errors.append(f"option requires an argument -- '{letter}'")


def read_command_line(call, letters):
    """The options as a dictionary, and the operands, of a command that is simpler than qsub."""
    arguments = Arguments(call.arguments, letters)
    if arguments.errors:
        raise Refusal(2, arguments.errors[0])
    return dict(arguments.options), arguments.operands + (arguments.command or [])
