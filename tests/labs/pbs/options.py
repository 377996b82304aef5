"""qsub's options: which of several wins, and which values it refuses by itself."""

import os
import re
import time

from .dependencies import parse_dependencies
from .directives import Arguments, directives
from .site import SERVER, Refusal

LETTERS = "a:A:c:C:e:fhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz"
USAGE = """usage: qsub [-a date_time] [-A account_string] [-c interval]
\t[-C directive_prefix] [-e path] [-f ] [-h ] [-I [-X]] [-j oe|eo] [-J X-Y[:Z]]
\t[-k keep] [-l resource_list] [-m mail_options] [-M user_list]
\t[-N jobname] [-o path] [-p priority] [-P project] [-q queue] [-r y|n]
\t[-R o|e|oe] [-S path] [-u user_list] [-W otherattributes=value...]
\t[-v variable_list] [-V ] [-z] [script | -- command [arg1 ...]]
       qsub --version"""

_PATH = r"([\w.-]+:(?=/))?[ -9;-~]+"
_FORMS = {
    "N": r"[\w.+-]+",
    "o": _PATH,
    "e": _PATH,
    "j": "oe|eo|n",
    "k": "d?[oe][oed]{0,2}|n",
    "m": "j?[abe][abej]*|n",
    "J": r"\d+-\d+(:[1-9]\d*)?(%\d+)?",
    "p": r"[+-]?\d{1,4}",
    "r": "[yn]",
    "R": "o|e|oe|eo",
    "S": "/.*",
    "a": r"(\d\d){2,6}(\.\d\d)?",
}
_W_FORMS = {
    "depend": ".+",
    "umask": "[0-7]{1,4}",
    "block": "(?i)true|false",
    "max_run_subjobs": r"\d+",
    "group_list": ".+",
    "sandbox": "(?i)home",
}


def illegal(letter):
    return Refusal(2, f"illegal -{letter} value\n{USAGE}")


class Options:
    """By letter in .plain, by resource in .resources (-l), and by attribute in .extra (-W)."""

    def __init__(self):
        self.plain, self.resources, self.extra = {}, {}, {}

    def add(self, arguments):
        """Return the complaints."""
        errors = list(arguments.errors)
        for letter, value in arguments.options:
            if letter == "l":
                items = [item.strip().partition("=") for item in split_list(value)]
                if not all(name and (text or not sign) for name, sign, text in items):
                    errors.append("illegal -l value")
                for name, _, text in items:
                    self.resources.setdefault(name, text)
            elif letter == "W":
                errors += self._add_extra(value)
            else:
                self.plain[letter] = value
        if "J" in self.plain and self.plain.get("r") == "n":
            errors.append(" cannot submit non-rerunable Array Job")
        return errors

    def _add_extra(self, text):
        for item in re.split(r",(?=\w+=)", text):
            name, sign, value = item.partition("=")
            if not sign:
                return ["illegal -W value"]
            if name == "depend" and name in self.extra:
                value = f"{self.extra[name]},{value}"
            self.extra[name] = value
        return []

    def add_directives(self, script, environment):
        """They yield to the options that are already here."""
        found = Options()
        for words in directives(script, self.plain.get("C", environment.get("PBS_DPREFIX", "#PBS"))):
            arguments = Arguments(words, LETTERS)
            errors = found.add(arguments)
            if errors or arguments.operands or arguments.command:
                shown = "".join(f"{word} " for word in arguments.option_words + arguments.operands)
                raise Refusal(1, "\nqsub: ".join([*errors, f"directive error: {shown}"]))
        self.plain = found.plain | self.plain
        self.resources = found.resources | self.resources
        self.extra = found.extra | self.extra

    def check(self):
        for letter, form in _FORMS.items():
            if letter in self.plain and not re.fullmatch(form, self.plain[letter], re.ASCII):
                raise illegal(letter)
        if len(self.plain.get("N", "")) > 230:
            raise Refusal(2, "Job name is too long ")
        if "j" in self.plain.get("m", "") and "J" not in self.plain:
            raise Refusal(1, "mail option 'j' can not be used without array job")
        for name, value in self.extra.items():
            if name not in _W_FORMS:
                raise Refusal(154, "Error (15002) submitting job")
            if not re.fullmatch(_W_FORMS[name], value) or (name == "depend" and not parse_dependencies(value)):
                raise illegal("W")

    def indices(self):
        if "J" not in self.plain:
            return None
        low, high, step = re.match(r"(\d+)-(\d+):?(\d*)", self.plain["J"]).groups()
        if int(low) >= int(high):
            raise illegal("J")
        return range(int(low), int(high) + 1, int(step or 1))

    def start_time(self):
        """-a is [[[[CC]YY]MM]DD]hhmm[.SS]. A time of day that has passed means tomorrow's."""
        if "a" not in self.plain:
            return None
        digits, _, seconds = self.plain["a"].partition(".")
        whole = time.strftime("%Y%m%d%H%M")[: -len(digits)] + digits + (seconds or "00")
        try:
            moment = time.mktime(time.strptime(whole, "%Y%m%d%H%M%S"))
        except ValueError:
            raise illegal("a") from None
        return moment + 86400 if len(digits) == 4 and moment < time.time() else moment

    def variables(self, environment):
        """What -V and -v send."""
        sent = dict(environment) if "V" in self.plain else {}
        for item in split_list(self.plain["v"]) if "v" in self.plain else ():
            name, sign, value = item.strip().partition("=")
            if not sign and name not in environment:
                raise Refusal(1, "cannot send environment with the job")
            sent[name] = value if sign else environment[name]
        return sent


def split_list(text):
    """Split at the commas outside quotes, and drop the quotes."""
    items = [""]
    for piece in re.findall(r"""'[^']*'|"[^"]*"|.""", text, re.DOTALL):
        if piece == ",":
            items.append("")
        else:
            items[-1] += piece[1:-1] if len(piece) > 1 else piece
    return items


def log_attribute(text, folder):
    host, _, path = text.rpartition(":")
    path = os.path.join(folder, path)
    return f"{host or SERVER}:{os.path.join(path, '') if os.path.isdir(path) else path}"
