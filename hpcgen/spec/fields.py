"""Field types: how text as typed becomes a value, and how editors should describe it."""

import re
import shlex
from collections.abc import Callable
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, get_args

from pydantic import BaseModel, ConfigDict
from pydantic_core import CoreSchema, core_schema

from hpcgen.errors import BadValue, did_you_mean
from hpcgen.units import parse_duration, parse_ids, parse_size

T = TypeVar("T")

MAX_COUNT = 10_000_000

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")
_WHOLE = re.compile(r"\+?([0-9]{1,12})(?:\.0+)?")
_FLAGS = dict.fromkeys(("true", "yes", "on", "y", "1"), True) | dict.fromkeys(("false", "no", "off", "n", "0"), False)

SCALAR = {"type": ["string", "number", "boolean"]}
# One value, or a list of them.
SCALARS, STRINGS = ({"anyOf": [one, {"type": "array", "items": one}]} for one in (SCALAR, {"type": "string"}))


class Section(BaseModel):
    """A mapping with fixed keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, protected_namespaces=())


class Parsed:
    """Marks a field as converted by a function that raises `BadValue`."""

    def __init__(self, parse: Callable[[Any], Any], schema: dict[str, Any]) -> None:
        self.parse = parse
        self.schema = schema

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.parse)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return dict(self.schema)


def text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        raise BadValue("there is no value")
    found = "a list" if isinstance(value, list) else "a mapping"
    raise BadValue(f"this should be text, but YAML reads it as {found}", "If it is text, put it in single quotes.")


def line(value: Any) -> str:
    if not text(value).strip():
        raise BadValue("the value is empty", "Give one, or leave the key out.")
    if found := _CONTROL.search(value):
        raise BadValue(f"the value must be one line of text, but it holds {found[0]!r}", "Remove that character.")
    return text(value)


def whole_number(least: int, most: int = MAX_COUNT) -> Callable[[Any], int]:
    def parse(value: Any) -> int:
        digits = _WHOLE.fullmatch(text(value).strip())
        if not digits or not least <= int(digits[1]) <= most:
            typed = re.fullmatch(r"(?:gpu:)?([\w.-]+):([0-9]+)", value)
            remedy = f"Write {typed[2]}." if typed else ""
            if typed and typed[1] != "gpu":
                remedy += f" A GPU's model goes in `gpu: {{model: {typed[1]}}}`."
            raise BadValue(f"`{value}` is not a whole number from {least} to {most}", remedy)
        return int(digits[1])

    return parse


def flag(value: Any) -> bool:
    if (truth := _FLAGS.get(text(value).strip().lower())) is None:
        raise BadValue(f"`{value}` is not true or false")
    return truth


def one_of(*choices: str, truth: tuple[str, str] | None = None) -> Callable[[Any], str]:
    """One of the words. `truth` names the choices that false and true stand for."""
    known = {choice.lower().replace("-", "_"): choice for choice in choices}
    if truth:
        known |= {word: truth[meaning] for word, meaning in _FLAGS.items()}

    def parse(value: Any) -> str:
        if not (choice := known.get(text(value).strip().lower().replace("-", "_"))):
            start = next((f"Did you mean `{word}`?" for word in choices if value.lower().startswith(word)), "")
            raise BadValue(f"`{value}` is not one of {', '.join(choices)}", start or did_you_mean(value, choices))
        return choice

    return parse


def choice(words: Any) -> Parsed:
    """One of the words of a `Literal`, or of a collection."""
    words = get_args(words) or tuple(words)
    return Parsed(one_of(*words), {"enum": list(words)})


def several(
    parse: Callable[[Any], T], split: Callable[[str], list[str]] | None = None
) -> Callable[[Any], tuple[T, ...]]:
    """A list, or text that `split` divides, or one value."""

    def parse_all(value: Any) -> tuple[T, ...]:
        if isinstance(value, dict):
            raise BadValue("this should be a list, but it is a mapping", "Write it like `[a, b]`.")
        return tuple(map(parse, value if isinstance(value, list) else split(value) if split else [value]))

    return parse_all


def split_commas(value: str) -> list[str]:
    return value.replace(",", " ").split()


def _split_like_a_shell(value: str) -> list[str]:
    try:
        return shlex.split(value)
    except ValueError as error:
        raise BadValue(f"the words cannot be told apart: {error}", "Write them as a list.") from None


def shell_lines(value: Any) -> str:
    return "\n".join(text(item).rstrip("\n") for item in (value if isinstance(value, list) else [value]))


class Memory(NamedTuple):
    """An amount of memory, and what it is for. Zero stands for all of a node's."""

    megabytes: int
    per: Literal["node", "task", "cpu", "gpu"] = "node"


_memory_scope = one_of("node", "task", "cpu", "gpu")
_SCOPE_SYNONYMS = {"host": "node", "rank": "task", "core": "cpu", "slot": "cpu"}


def _memory(value: Any) -> Memory:
    if text(value).strip().lower() == "all":
        return Memory(0)
    amount, *scope = re.split(r"/| per ", value.lower(), maxsplit=1)
    per: Any = _memory_scope(_SCOPE_SYNONYMS.get(scope[0].strip(), scope[0])) if scope else "node"
    return Memory(parse_size(amount), per)


def _cpu_list(value: Any) -> tuple[int, ...]:
    return parse_ids(",".join(several(text)(value)))


AS_LINE = Parsed(line, SCALAR)
AS_COUNT = Parsed(whole_number(1), {"type": "integer", "minimum": 1})
AS_AMOUNT = Parsed(whole_number(0), {"type": "integer", "minimum": 0})
# An editor that reads YAML 1.1 sees 12:00:00 as a number.
AS_DURATION = Parsed(lambda value: parse_duration(text(value)), {"type": ["string", "integer"], "examples": ["2h30m"]})
_AS_MEMORY = Parsed(_memory, {"type": "string", "examples": ["64GB", "16GB/task", "4GB/cpu", "32GB/gpu", "all"]})
AS_CPU_LIST = Parsed(_cpu_list, SCALARS)

Line = Annotated[str | None, AS_LINE]
Prose = Annotated[str | None, Parsed(lambda value: line(" ".join(text(value).split())), SCALAR)]
Shell = Annotated[str, Parsed(shell_lines, SCALARS)]
Count = Annotated[int | None, AS_COUNT]
Amount = Annotated[int | None, AS_AMOUNT]
Flag = Annotated[bool, Parsed(flag, {"type": "boolean"})]
Seconds = Annotated[int | None, AS_DURATION]
Megabytes = Annotated[
    int | None, Parsed(lambda value: parse_size(text(value)), {"type": "string", "examples": ["40GB"]})
]
ScopedMemory = Annotated[Memory | None, _AS_MEMORY]
Names = Annotated[tuple[str, ...], Parsed(several(line, split_commas), SCALARS)]
Lines = Annotated[tuple[str, ...], Parsed(several(line), SCALARS)]
Words = Annotated[tuple[str, ...], Parsed(several(text, _split_like_a_shell), SCALARS)]
