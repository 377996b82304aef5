"""Job files as people save and type them."""

import codecs

import pytest

from hpcgen.errors import HpcgenError
from hpcgen.files import MAX_FILE_BYTES, read_bytes
from hpcgen.spec.documents import from_setting
from tests.support import header, notes, planned, refusal, render, write_profile

LONG_KEY = "k" * 1000
CLEAN = """\
name: café
walltime: 2h30m
nodes: 2
gpus_per_node: 4
memory: 64GB
exclusive: true
launcher: mpi
modules: [cuda/12.4, openmpi]
env:
  A: one
setup: |
  echo first
  echo second
command: ./solver
"""


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        codecs.BOM_UTF8 + CLEAN.encode(),
        codecs.BOM_UTF8 + f"---\n{CLEAN}".replace("\n", "\r\n").encode(),
        CLEAN.encode("utf-16"),
        f"---\n{CLEAN}...\n",
        f"{CLEAN}---\n",
        CLEAN.rstrip(),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("true", "TRUE"),
        CLEAN.replace("64GB", "64 gb"),
        CLEAN.replace("64GB", "65536MiB"),
        CLEAN.replace("2h30m", "02:30:00"),
        CLEAN.replace("2h30m", "2.5 hours"),
        CLEAN.replace("mpi\n", "MPI  # a comment\n"),
        CLEAN.replace("nodes: 2", 'nodes: "2"'),
        CLEAN.replace("gpus_per_node: 4", "gpus: 8"),
        CLEAN.replace("[cuda/12.4, openmpi]", "cuda/12.4 openmpi"),
        CLEAN.replace("[cuda/12.4, openmpi]", "\n- cuda/12.4\n- openmpi"),
        "x-shape: &shape {nodes: 2, gpus_per_node: 1}\n<<: *shape\n" + CLEAN.replace("nodes: 2\n", ""),
        "x-value: &value one\n" + CLEAN.replace("A: one", "A: *value"),
        CLEAN + "gpu:\n  # mode: shared\n",
    ],
    ids=range(21),
)
@pytest.mark.parametrize("profile", ["lsf", "slurm", "pbs"])
def test_a_file_as_typed_gives_the_clean_files_script(typed, profile):
    assert render(typed, profile) == render(CLEAN, profile)


@pytest.mark.parametrize("value", ["12:00:00", "no", "0123", "1.10", "1e-3", "0x10", "2026-01-02", "On", "1_000"])
def test_scalars_stay_as_typed(value):
    assert planned(f"env:\n  A: {value}\ncommand: x").plan.job.env == {"A": value}


def test_twelve_hours_are_not_a_base_60_number():
    assert "--time=12:00:00" in header("walltime: 12:00:00\ncommand: x")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gpu_per_node: 4", "job.yaml:2: error: gpu_per_node: unknown key\n    Did you mean `gpus_per_node`?"),
        ("time: 1h", "that is `walltime`"),
        ("partition: gpu", "that is `queue`"),
        ("mem: 1GB", "that is `memory`"),
        ("ntasks: 1", "that is `tasks`"),
        ("gpus: 1\ngpu: {j_exclusive: yes}", "that is `gpu.dedicated`"),
        ("gpu: 4", "write `gpus_per_node`"),
        ("walltime: 02:00", "Write `2h` or `2m`"),
        ("walltime: 90", "`90m`"),
        ("walltime: 01:abc:00", "is not a time"),
        ("walltime: 0m", "longer than zero"),
        ("memory: 64", "`64GB` or `64MB`"),
        ("memory: 4GB/socket", "is not one of node, task, cpu, gpu"),
        ("nodes: 0", "not a whole number"),
        ("nodes: 1.5", "not a whole number"),
        ("nodes: 1\nnodes: 2", "job.yaml:3: error: nodes: this key is also on line 2"),
        ("env:\n  A:", "job.yaml:3: error: env.A: there is no value"),
        ("env: {1A: b}", "is not a variable name"),
        ("env: {HPCGEN_RANK: 1}", "sets `HPCGEN_RANK` itself"),
        ("env: [A=b]", "should be a mapping"),
        ("setup:\n  cd a\n  make", "Write `setup: |`"),
        ("setup: echo a: b", "quote it: setup: 'echo a: b'"),
        ("setup: {{ x }}", "single quotes"),
        ("setup: >\n  make \\\n  all", "a backslash would escape a space"),
        ("gpus: a100:2", "Write 2. A GPU's model goes in `gpu: {model: a100}`"),
        ("mail: me@example.org", "Its keys are to, when"),
        ("setup: ! false", "for a tag"),
        ("env:\n\tA: b", "tabs"),
        ("name: *missing", "names no anchor"),
        ('name: "a\\0b"', "NUL"),
        ("---\nname: b", "second YAML document"),
        ("launcher: mpirun", "Did you mean `mpi`?"),
        ("directives: [-x]", "belongs to one scheduler"),
        ("lsf: {queu: a}", "lsf.queu: unknown key"),
        ("n\u043edes: 2", "only looks ordinary"),
    ],
)
def test_a_mistake_is_named_with_its_remedy(text, expected):
    assert expected in refusal(f"command: x\n{text}\n")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "the file is empty"),
        (b"- a\n", "a list"),
        (b"extends: lsf\n", "a profile, not a job"),
        (b"```yaml\ncommand: x\n```\n", "which are Markdown"),
        (b"name: a\ncommand:\xc2\xa0x\nnodes: 1\n", "Line 2 has a no-break space"),
        (b"command:\xc2\xa0x\n", "no-break space"),
        (b"name: a\n", "nothing to run"),
        (b"command: x\nname: caf\xe9\n", "job.yaml:2: error: this is not UTF-8"),
        (b"\x7fELF\x02\x01\x00\x00", "not UTF-8"),
        (b"#!/bin/bash\n#SBATCH -N 2\nsrun x\n", "`hpcgen import`"),
    ],
)
def test_a_file_that_is_no_job_says_what_it_is(content, expected):
    assert expected in refusal(content)


def test_all_errors_come_at_once_in_the_files_order():
    told = refusal("walltime: 90\nnode: 2\nmemory: 64\ngpu: {mode: exclusive}\nenv:\n  A:\ncommand: x\n")
    assert [line.split(":")[1] for line in told.splitlines() if ": error:" in line] == ["1", "2", "3", "4", "6"]


def test_errors_between_keys_come_at_once_too():
    told = refusal("nodes: 2\ngpus: 3\nconda: a\nvenv: b\nsetup: if true\ncommand: x\n")
    assert [line.split(": ")[2] for line in told.splitlines() if ": error:" in line] == [
        "nodes",
        "gpus",
        "venv",
        "setup",
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a: " + "[" * 100_000, "nest"),
        ("a: " + "[" * 30 + "]" * 30, "limit of 20 levels"),
        (
            "x-0: &a0 [x, x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "250,000 values",
        ),
        (f"x-0: &a {'x' * 1_000_000}\nx-1: [{'*a, ' * 100}]", "MB of text"),
        (f"command: {'x' * 100_000}", "past the limit of 64 kB"),
        ("a: &a [*a]", "names no anchor"),
        (f"x-0: &a [{'x,' * 1000}]\n? x-{'k' * 100_000}\n: *a", "job.yaml:2: error: a key is longer than"),
        (f"x-0: &a [{'x,' * 2000}]\nx-1: {f'{{{LONG_KEY}: ' * 10}*a{'}' * 10}", "MB of text"),
        (f"x-0: &a {{{LONG_KEY}: x}}\nx-1: &b [{'*a,' * 200}]\nx-2: [{'*b,' * 200}]", "MB of text"),
        (f"x-1: {f'{{{LONG_KEY}: ' * 10}[{'x,' * 2000}]{'}' * 10}", "MB of text"),
        ("".join(f"key{n}: x\n" for n in range(5000)), "5,000 mistakes, of which only the first 100"),
        ("name: a\n" * 5000, "after 100 mistakes"),
    ],
    ids=range(12),
)
def test_input_past_a_limit_is_refused(text, expected):
    assert expected in refusal(text)


@pytest.mark.parametrize(
    ("key", "expected"), [("k" * 50_000, "a key is longer"), (".".join([LONG_KEY] * 10), "MB of text")], ids=range(2)
)
def test_a_setting_has_the_same_limits(key, expected):
    with pytest.raises(HpcgenError, match=expected):
        from_setting(f"{key}=[&a [{'x,' * 100}], {'*a,' * 100}]")


def test_defaults_count_once_for_each_queue_that_has_its_own(tmp_path):
    env = ", ".join(f"A{number}: a" for number in range(1000))
    queues = ", ".join(f"q{number}: {{defaults: {{account: a}}}}" for number in range(300))
    profile = write_profile(tmp_path, f"extends: slurm\ndefaults: {{env: {{{env}}}}}\nqueues: {{{queues}}}")
    assert "repeated for each queue" in refusal("command: a", profile)


def test_an_endless_file_is_refused():
    with pytest.raises(HpcgenError, match=f"limit of {MAX_FILE_BYTES >> 20} MB"):
        read_bytes("/dev/zero")


def test_a_value_that_yaml_cuts_short_earns_a_note():
    assert "takes `#ff0000` and the rest of the line" in notes("name: é\ncommand: ./é --colour #ff0000")
    assert notes("command: ./a # why") == ""


def test_a_variable_that_is_overridden_follows_those_that_it_uses():
    job = "env: {OUT: /a, LOG: $OUT/log, B: b}\nslurm: {env: {ROOT: /r, OUT: $ROOT/out}}\ncommand: x"
    assert list(planned(job).plan.job.env) == ["B", "ROOT", "OUT", "LOG"]


def test_only_the_targets_section_applies():
    job = "queue: both\nlsf: {queue: for-lsf, walltime: 1h}\nslurm: {nodes: 2, launcher: mpi}\ncommand: x"
    assert {"-q for-lsf", "-W 1:00", "-n 1"} <= set(header(job, "lsf"))
    assert {"--partition=both", "--nodes=2"} <= set(header(job, "slurm"))


@pytest.mark.parametrize(
    "text",
    [
        "script: >\n  # train the model\n  echo WORK\n",
        "command: >-\n  python a.py # the baseline\n  echo WORK\n",
        "setup:\n  - >\n    # one\n    # two\n    echo WORK\ncommand: a\n",
        "script: >\r\n  true\r\n\r\n  # it's next\r\n  echo WORK\r\n",
    ],
)
def test_a_comment_that_would_swallow_folded_lines_is_refused(text):
    assert "would swallow `echo WORK`" in refusal(text.encode())


@pytest.mark.parametrize(
    "lines", ["# a\n  # b\n\n  echo a", "echo '# a\n  b' $#\n  c#\n  d", "echo a\n  b # last", "# a\n    echo a"]
)
def test_other_comments_in_folded_lines_are_harmless(lines):
    assert "echo" in planned(f"script: >\n  {lines}\n# YAML's own\nname: a\n".encode()).plan.job.script
