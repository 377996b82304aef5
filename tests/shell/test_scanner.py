"""What the scanner says of shell text, with bash as the judge where it can be."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.resolve.shell_text import bash_complaint
from hpcgen.shell.commands import literal
from hpcgen.shell.scanner import Body, is_one_program, scan
from tests.timing import cpu_seconds


def bash(code, *options):
    return subprocess.run(["bash", "--norc", *options], input=f"{code}\n".encode(), capture_output=True, cwd="/")


@pytest.mark.parametrize("text", ["", " \n\t\n", "# a", "  # it's\n\n#b $(c)\n", "\\\n"])
def test_comments_and_blanks_are_no_command(text):
    assert scan(text).is_empty


@pytest.mark.parametrize("text", [":", "# a\nb", "A=1", ">file", "((a++))", "''", "\\#", "f() { :; }", "\u00a0"])
def test_anything_else_is(text):
    assert not scan(text).is_empty


@pytest.mark.parametrize(
    ("text", "programs"),
    [
        ("A=1 2>/dev/null a b | c && ! d; e &", "a c d e"),
        ("f() { if a; then return; else . b; fi; }", "a return ."),
        ("function f { trap a EXIT; }; function g() ( set -e )", "trap set"),
        ('a "$(b "$(c ")")" `d`)" ${x:-$(e)} $((1 + $(f)))', "a b c d e f"),
        ("a <(b) c > >(d) e", "a b d"),
        ("\\trap a; 'eval' b; \"sour\"ce c; ex\\\nec", "trap eval source exec"),
        ("command -p exec env -u A B=1 nice -n 5 a b; builtin set", "command exec env nice a builtin set"),
        ("command -v trap", "command"),
        ("time -p a; time { b; }; coproc c; coproc NAME { d; }", "a b c d"),
        ("for set in exec trap; do a; done; for x do b; done; for ((;;)) do c; done", "a b c"),
        ("case set in (exec | trap) a ;; eval) b ;& *) ;; esac; c", "a b c"),
        ("x=$(case a in b) c ;; esac); d", "c d"),
        ("case a\nin\n-h) b\nesac", "b"),
        ("if [[ a && (set < exec) ||\n -f trap ]] then b; fi", "b"),
        ("a=(set\n exec $(b) if) c; d @(trap|eval)", "b c d"),
        ("((a) | b); ((set = 1 << 2))\nc", "a b c"),
        ("a <<A <<-'B'\nexec $(b) \"\nA\n$(trap)\n\tB\nc", "a b c"),
        ("a <<E\n`b\nE\nc", "a b c"),
        ("a \"b\nexec c\" '\ntrap' $'\\'\nset' # ; eval", "a"),
        ("a ${x:-'}'} ${y:-;\nset} $# b#c; d", "a d"),
        ("a `b #c`; d", "a b d"),
        ("while a; do\\\n b; done\\\n <c", "a b"),
        ("$run a; /bin/b", "$run /bin/b"),
    ],
)
def test_programs(text, programs):
    assert scan(text).programs == set(programs.split())


@pytest.mark.parametrize(
    "text", ["a &", "a&b", "(a) &", "while a; do b; done &", "f() { a & }", "x=$(a &)", "coproc a"]
)
def test_in_the_background(text):
    assert scan(text).backgrounds


@pytest.mark.parametrize(
    "text",
    [
        *["a && b", "a &>b 2>&1 <&- |& c", "a '&' \\& # &", "a $((1 & 2))", "a <<E\n&\nE", "a coproc"],
        *["case a in a) b ;& c) d ;;& esac", "[[ a =~ (&) ]]", "a ${b/c/&}"],
    ],
)
def test_not_in_the_background(text):
    assert not scan(text).backgrounds


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("A=1 B+=2 c D=3; E[1]=4; F=(G=5)", "A B E F"),
        ('export A B=$C "D=1"; declare -x E; f() { local F=1; }', "A B D E F"),
        ("read -r A B <c; for C in d; do :; done; printf -v D e; getopts f E; mapfile -t F", "A B C D E F"),
        (': "${A:=1}" ${B:-2} $C=3; ((D += E, F++, G == 1)); let H=1', "A D F H"),
        ('eval "export A=$B"; env C=1 d; command export E', "A C E"),
        ("echo A=1 --b=2 # C=3\ncat <<E\nD=4\nE", ""),
    ],
)
def test_assigned(text, names):
    assert set(scan(text).assigned) == set(names.split())


def test_a_function_spans_its_own_text():
    text = "a\nf() {\n  g() (b)\n  echo '\n}' }\n  case a in }) ;; esac\n}\nc"
    body = scan(text)
    assert {name: text[span.start : span.stop] for name, span in body.functions.items()} == {
        "f": text[2:-2],
        "g": "g() (b)",
    }
    assert [command.program for command in body.commands if not command.in_function] == ["a", "c"]


@pytest.mark.parametrize(
    "text", ["a", "./a --b=1 'c $d *' \"e f\" g\\ h\n", 'python a.py "$@"', "a \\\n  b if", "a HEAD~1 b#c '[{~'"]
)
def test_one_program(text):
    assert is_one_program(text)


@pytest.mark.parametrize(
    "text",
    [
        *["", "# a", "a # b", "a\nb", "a;", "a &", "a | b", "(a)", "! a", "time a", "[[ a ]]", "A=1", "A=1 a", "a >b"],
        *["a <<E\nE", "a $b", 'a "$b"', "a `b`", "a *", "a b?", "a [b]", "a {b,c}", "a ~", "a b=~/c", "a <(b)"],
        *["a $@", 'a "b$@"', '"$@"', "a 'b", "a \\", "a 'b\nc'", "a\\\nb", "a $'b'", "a @(b)", "a()"],
    ],
)
def test_not_one_program(text):
    assert not is_one_program(text)


PIECES = [
    *"'\"\\#$`{}[]()!*~;&|<>= \t\n\n\r",
    "a",
    "a",
    " b",
    " ",
    "\\\n",
    "$(",
    "${",
    "$'",
    "<<E",
    "\nE\n",
    "if ",
    "in",
]
texts = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


@settings(max_examples=200)
@given(texts)
def test_bash_reads_what_it_is_not_asked_about(text):
    assert (bash_complaint(text) is None) == (b"line " not in bash(text, "-n").stderr)


@settings(max_examples=500)
@given(texts)
def test_one_program_gets_the_words_that_the_scanner_saw(tail):
    if is_one_program(text := f"printf '%s\\0' first {tail}"):
        words = [literal(word.text) for word in scan(text).commands[0].words[2:]]
        assert bash(text).stdout.decode().split("\0") == [*words, ""]


@pytest.mark.parametrize(
    "code",
    ["echo 'a\nb'", 'echo "a\nb"', "echo $'a\\'\nb'", "echo a\\\nb", 'echo "${x:-a\nb}"', 'x=${y:-a\nb}\necho "$x"'],
)
def test_a_line_that_indenting_would_change_is_quoted(code):
    assert bash(code.replace("\n", "\n  ")).stdout != bash(code).stdout
    assert scan(code).quoted == {2}


def test_the_lines_of_an_array_or_a_substitution_are_not():
    assert not scan("a=(\n1\n)\nb=$(\nc # it's\n)").quoted


@pytest.mark.parametrize(
    "piece",
    ["a=(", "<(", "$(( ", "${a:-", "f() { ", "{ a & ", "env ", "<<a\n$(", "case a in ", "[[ ", "(( a", "read ", "a["],
)
def test_the_work_grows_in_step_with_the_size(piece):
    """CPU time, with a wide margin: a quadratic step would give 256."""

    def read(count):
        body = Body(piece * count)
        return body.programs, body.assigned, body.code, body.runs(0)

    def cost(count):
        return cpu_seconds(lambda: read(count))

    assert min(cost(16000), cost(16000)) < 64 * max(cost(1000), 0.002)
