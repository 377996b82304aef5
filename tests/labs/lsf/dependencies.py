"""The language of -w."""

import re

from .site import Refusal

# In this order, "and" is min and "or" is max.
NEVER, NOT_YET, MET = 0, 1, 2
_TERM = r"""(done|ended|exit|started)\(\s*(\d+(?:\[(?:\d+|\*)\])?|"[^"]+"|'[^']+'|[A-Za-z_][\w.-]*)\s*\)|(\d+)"""
_TOKEN = re.compile(rf"\s*(?:(&&|\|\||[!()])|{_TERM})\s*")


def parse_dependency(text, find, size):
    """Return a function of an element's place that gives NEVER, NOT_YET or MET. `find` gives a job's elements."""
    bad = Refusal(f"{text}: Bad dependency condition")
    if _TOKEN.sub("", text):
        raise bad
    tokens = _TOKEN.findall(text)

    def take(operator):
        return tokens and tokens[0][0] == operator and tokens.pop(0)

    def series(operator, combine, operand):
        operands = [operand()]
        while take(operator):
            operands.append(operand())
        return lambda place: combine(each(place) for each in operands)

    def either():
        return series("||", max, lambda: series("&&", min, term))

    def term():
        if take("!"):
            negated = term()
            return lambda place: NEVER if negated(place) == MET else MET
        if take("("):
            inner = either()
            if not take(")"):
                raise bad
            return inner
        if not tokens or tokens[0][0]:
            raise bad
        _, condition, job, bare_id = tokens.pop(0)
        elements = find(job.removesuffix("[*]") or bare_id)
        if not elements:
            raise Refusal(f"{job or bare_id}: No matching job found")
        if job.endswith("[*]") and len(elements) != size:
            raise bad
        if job.endswith("[*]"):
            return lambda place: _verdict(condition, elements[place])
        return lambda place: min(_verdict(condition or "done", element) for element in elements)

    whole = either()
    if tokens:
        raise bad
    return whole


def _verdict(condition, element):
    states = {"done": ["DONE"], "exit": ["EXIT"], "ended": ["DONE", "EXIT"], "started": ["RUN", "DONE", "EXIT"]}
    if element.state in states[condition]:
        return MET
    return NEVER if element.ended else NOT_YET
