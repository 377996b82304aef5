"""A user's text reaches the rank unchanged or is refused, and never adds a directive."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcgen.errors import HpcgenError
from tests.support import header, printed, render, run_script, write_program

PIECES = [*"'\"\\#$`{}[]!*~%;&|<> \t\n\r:=-é\x01\x7f\u2028", "$(touch bad)", "{{ x }}", "{% x %}", "\n#BSUB -x", "a"]
PIECES += ["\n # BSUB -x", "\n#SBATCH --exclusive", "\n_USER_SCRIPT_\n", "\nEND_OF_SCRIPT\n", "${HOME}", "$$"]
texts = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8", min_codepoint=1), max_size=5).map("".join)
SHOW = 'printf "%s\\0" "$HPCGEN_JOB_NAME" "$VALUE" "${PWD#$HOME/}" "$@"'


def directives(script):
    """The lines that bsub would obey, wherever they stand, and those that would end its spooling."""
    return re.findall(r"^(?:[ \t]*#[ \t]*BSUB|_USER_SCRIPT_).*", script, re.MULTILINE)


@pytest.mark.long
@settings(max_examples=120)
@given(texts, texts, texts, st.sampled_from(["name", "value", "folder"]), st.sampled_from(["none", "mpi"]))
def test_text_arrives_unchanged(tmp_path_factory, text, word, argument, place, launcher):
    home = tmp_path_factory.mktemp("text")
    write_program(home, "show", SHOW)
    # The wrapper still travels in its variable to a new shell.
    write_program(home, "mpirun", 'while [[ $1 != bash ]]; do shift; done; exec "$@"')
    values = {"name": "job", "value": "", "folder": "x"} | {place: text}
    values["folder"] = "f" + values["folder"].replace("/", "")
    (home / values["folder"]).mkdir()
    job = {
        "name": values["name"],
        "env": {"VALUE": "v" + values["value"].replace("$", "$$")},
        "workdir": values["folder"].replace("$", "$$"),
        "launcher": launcher,
        "command": ["show", word],
    }
    try:
        script = render(job, "lsf", arguments=[argument])
    except HpcgenError as error:
        refused = {found.key for found in error.diagnostics if found.severity == "error"}
        assert refused == {{"name": "name", "folder": "workdir"}[place]}
        return
    assert len(directives(script)) == len(header(job | {"name": "job", "workdir": "x"}, "lsf"))
    result = run_script(script, home, env={"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_LOCAL_RANK": "0"})
    expected = [values["name"], "v" + values["value"], values["folder"], word, argument, ""]
    assert result.stdout.decode().split("\0") == expected


@settings(max_examples=60)
@given(texts, st.sampled_from(["script", "setup", "command", "cleanup"]), st.booleans())
def test_shell_that_holds_any_text_prints_it(tmp_path, text, key, in_quotes):
    code = "printf '%s\\n' '" + text.replace("'", "'\\''") + "'" if in_quotes else f"cat <<'EOF'\n{text}\nEOF"
    job = {"script" if key == "script" else "command": "true"} | {key: code}
    script = render(job, "lsf")
    assert len(directives(script)) == len(header(job, "lsf"))
    assert run_script(script, tmp_path).stdout.decode() == f"{text}\n"


@pytest.mark.parametrize("launcher", ["none", "mpi"])
def test_a_directive_in_a_here_document_is_only_printed(cluster, launcher):
    job = {"name": "mine", "launcher": launcher, "command": "cat <<END\n#BSUB -q no-such-queue\n_USER_SCRIPT_\nEND"}
    done = cluster.run(render(job, cluster.profile))
    assert (done.status, printed(done.log, "#BSUB")) == (0, [["-q", "no-such-queue"]])
