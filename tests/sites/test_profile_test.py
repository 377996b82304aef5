"""`profile test`, on a copy of the example site."""

import shutil
import subprocess

import pytest
import yaml

from tests.labs.lsf import Host, Queue
from tests.labs.pbs import Queue as PbsQueue
from tests.support import EXAMPLES, HPCGEN, ROOT, cli, write_profile


@pytest.fixture
def site(tmp_path):
    return shutil.copytree(EXAMPLES / "site", tmp_path / "site")


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def run(site, *options, **keys):
    return cli("profile", "test", *options, cwd=site, **keys)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_workflow_and_the_hook_pass(site):
    steps = yaml.safe_load((site / ".github/workflows/test.yml").read_text())["jobs"]["test"]["steps"]
    lines = [step["run"] for step in steps if step.get("run", "").startswith("hpcgen")]
    lines.append(yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())[1]["entry"])
    done = subprocess.run(["bash", "-ec", "\n".join(lines)], cwd=site, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "profiles/birch.yaml: 4 passed\nprofiles/maple.yaml: 5 passed\n" * 2


def test_a_lowered_limit_fails_with_a_diff_and_passes_after_an_update(site):
    change(site / "profiles/maple.yaml", "max_walltime: 4h", "max_walltime: 2h")
    before = contents(site)
    failed = run(site)
    assert (failed.returncode, contents(site)) == (1, before)
    assert "profiles/tests/one-gpu.maple.golden:2: profiles/tests/one-gpu.yaml gives" in failed.stdout
    assert "\n-#SBATCH --partition=short\n+#SBATCH --partition=long\n" in failed.stdout
    assert "maple.yaml: 4 passed, 1 failed" in failed.stdout
    assert run(site, "--update").returncode == run(site).returncode == 0
    assert [path.name for path, text in contents(site).items() if text != before[path]] == ["one-gpu.maple.golden"]


def test_a_job_that_is_no_longer_refused_fails(site):
    change(site / "profiles/policy.yaml", "[account, walltime]", "[walltime]")
    failed = run(site, "-p", "birch")
    assert (failed.returncode, "\n-Refused:\n" in failed.stdout) == (1, True)


def test_only_whole_scripts_show_a_change_below_the_header(site):
    change(site / "profiles/maple.yaml", "cuda/12.8", "cuda/12.9")
    assert run(site).returncode == run(site, "--whole", "--update").returncode == run(site).returncode == 0
    assert "hpcgen 0" not in (site / "profiles/tests/one-gpu.maple.golden").read_text()
    change(site / "profiles/maple.yaml", "cuda/12.9", "cuda/13.0")
    for failed in (run(site, "--whole"), run(site)):
        assert (failed.returncode, "\n+    hpcgen_load cuda/13.0\n" in failed.stdout) == (1, True)


@pytest.mark.parametrize("options", [(), ("-p", "maple")])
def test_the_checkout_is_tested_and_not_the_installed_copy(site, tmp_path, options):
    change(site / "profiles/maple.yaml", "policy.yaml", "policy")
    installed = shutil.copytree(site / "profiles", tmp_path / "installed")
    (own := tmp_path / "config/hpcgen/profiles").mkdir(parents=True)
    write_profile(own, "extends: slurm\ndefaults: {exclusive: true}", "slurm")
    env = {"HPCGEN_PROFILE_PATH": str(installed), "XDG_CONFIG_HOME": str(tmp_path / "config")}
    assert run(site, *options, env=env).returncode == 0
    change(site / "profiles/policy.yaml", "3d", "1d")
    assert "maple.yaml: 4 passed, 1 failed" in run(site, *options, env=env).stdout


def test_the_result_is_the_same_for_any_user_folder_and_line_ends(site, tmp_path):
    (tmp_path / "config/hpcgen").mkdir(parents=True)
    write_profile(tmp_path / "config/hpcgen", "account: mine\nexclusive: true", "defaults")
    for path in (site / "profiles").rglob("*.*"):
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode("utf-8-sig"))
    moved = site.rename(tmp_path / "100% another")
    env = {"XDG_CONFIG_HOME": str(tmp_path / "config"), "HPCGEN_PROFILE": "lumi"}
    assert run(moved, env=env).returncode == 0
    assert run(moved / "profiles/tests", "-p", "../maple.yaml", env=env).stdout == "../maple.yaml: 5 passed\n"


def test_a_missing_golden_file_and_one_without_a_job_both_fail(site):
    (site / "profiles/tests/debug.yaml").rename(site / "profiles/tests/quick.yaml")
    assert "maple.yaml: 4 passed, 2 failed" in run(site).stdout
    run(site, "--update")
    assert [path.name for path in site.rglob("debug.*")] == []
    assert run(site).returncode == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("templates/script.j2", "{{ account }}", "{{ acount }}", "script.j2:12: error"),
        ("tests/two-days.yaml", "gpus: 2", "gpus: [2", "two-days.yaml:"),
        ("tests/debug.yaml", "maple", "mapel", "`mapel` is not being tested"),
        ("birch.yaml", "[lsf, ", "[", "no profile here has a scheduler and the name `birch`"),
        ("maple.yaml", "max_nodes", "max_node", "maple.yaml:9: error"),
    ],
)
def test_a_broken_file_is_never_recorded_as_the_right_result(site, file, old, new, expected):
    change(site / "profiles" / file, old, new)
    change(site / "profiles/birch.yaml", "4h", "1h")
    before = contents(site)
    result = run(site, "--update")
    assert (result.returncode, result.stdout, contents(site)) == (1, "", before)
    assert expected in result.stderr


def test_nothing_to_test_is_no_pass(site, tmp_path):
    shutil.rmtree(site / "profiles/tests")
    assert "no sample job for maple" in run(site, "-p", "maple").stderr
    assert "no profile to test" in run(tmp_path).stderr


LIVE = """
    extends: {scheduler}
    require: walltime
    queues:
      gpu: {{node: quad, max_walltime: 7d}}
    node_types:
      quad: {{cpus: 32, gpus: 4}}
"""


@pytest.fixture
def live(cluster):
    """live(old, new) tests a true profile with that change, and sees that nothing was submitted."""
    if cluster.profile == "lsf":
        cluster.configure(queues={"gpu": Queue(max_minutes=7 * 24 * 60)}, hosts=dict.fromkeys(("n1", "n2"), Host()))
    if cluster.profile == "pbs":
        cluster.configure(queues={"gpu": PbsQueue(max={"walltime": "168:00:00"})})
    cluster.alone()
    (cluster.folder / "tests").mkdir()
    write_profile(cluster.folder / "tests", "walltime: 1h\ngpus: 1\ncommand: x\noutput: /dev/null", "job")

    def jobs():
        return cluster.command(*HPCGEN, "status", "-p", cluster.profile, "--json").stdout.count('"id"')

    def test(old="", new=""):
        write_profile(cluster.folder, LIVE.format(scheduler=cluster.profile).replace(old, new))
        before = jobs()
        result = cluster.command(*HPCGEN, "profile", "test", "--live", "--update")
        assert jobs() <= before
        return result.returncode, [line for line in result.stdout.splitlines() if "error cluster-differs" in line]

    return test


def test_live_passes_a_true_profile_and_a_tighter_one(live):
    assert live() == live("7d", "1d") == (0, [])


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("  gpu: ", "  volta: ", "queues.volta: the cluster has no queue `volta`"),
        ("7d", "9d", "queues.gpu.max_walltime: the cluster's limit for `gpu` is 7d, not 9d"),
        ("gpus: 4", "gpus: 8", "node_types.quad.gpus: the most similar node in `gpu` has 4 GPUs, not 8"),
        ("gpus: 4", "gpus: 2", "has 4 GPUs, not 2"),
        ("gpus: 4", "gpus: 4, gpu_model: h100", "node_types.quad: the cluster has no GPU `h100`"),
    ],
)
def test_live_finds_what_differs(live, old, new, expected):
    status, errors = live(old, new)
    assert (status, errors[0].startswith("site.yaml:"), expected in errors[0]) == (1, True, True), errors


def test_live_passes_on_the_refusal_of_a_dry_run(slurm):
    (slurm.folder / "tests").mkdir()
    write_profile(slurm.folder / "tests", "command: x", "job")
    write_profile(slurm.folder, "extends: slurm\ndefaults: {constraint: gone}")
    result = slurm.command(*HPCGEN, "profile", "test", "--live", "--update")
    assert (result.returncode, "tests/job.yaml: error cluster-differs" in result.stdout) == (1, True)


def test_live_tries_each_queue_and_gpu_model(slurm):
    slurm.need_accounting()
    keys = "queues: {gpu: {}, fast: {partition: gpu, qos: gone}}\ngpu_models: {a100: {constraint: gone}}"
    result = slurm.command(
        *HPCGEN, "profile", "test", "--live", "-p", write_profile(slurm.folder, f"extends: slurm\n{keys}")
    )
    errors = [line.split(": ")[2] for line in result.stdout.splitlines() if "error cluster-differs" in line]
    assert (result.returncode, errors) == (1, ["queues.fast", "gpu_models.a100"])
