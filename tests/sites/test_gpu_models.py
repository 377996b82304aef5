"""The names of GPU models, and nodes that have several."""

import pytest

from hpcgen.schedulers.gpu_names import is_amd, short_names
from tests.support import header, refusal, write_profile

JOB = {"command": "true"}
NAMES = {
    "h100": "NVIDIAH10080GBHBM3 NVIDIAH100PCIe NVIDIAH100NVL nvidia_h100_80gb_hbm3 H100",
    "a100": "NVIDIAA100_SXM4_80GB NVIDIAA10080GBPCIe ampere_a100 a100-sxm4-40gb A100.80gb",
    "v100": "TeslaV100_PCIE_32GB tesla_v100-sxm2-16gb v100sxm2 v100-16",
    "v100s": "TeslaV100S_PCIE_32GB",
    "l40s": "NVIDIAL40S nvidia_l40s",
    "l4": "NVIDIAL4",
    "a10g": "NVIDIAA10G",
    "gh200": "NVIDIAGH200480GB NVIDIAGH200144GHBM3e nvidia_gh200_120gb",
    "mi250x": "AMDInstinctMI250X_MI250 amd_instinct_mi250x",
    "rtx2080ti": "NVIDIAGeForceRTX2080Ti rtx_2080_ti",
    "rtxa6000": "NVIDIARTXA6000 nvidia_rtx_a6000",
    "rtx6000ada": "NVIDIARTX6000AdaGeneration",
    "1g.10gb": "1g.10gb nvidia_h100_80gb_hbm3_1g.10gb a100_1g.10gb",
    "a100_mig": "a100_mig",
    "turing": "turing",
    "tesla": "tesla",
}
MIXED = """
extends: slurm
queues:
  plain: {node: [cpu, unnamed]}
  both: {node: [cpu, both]}
  many: {node: many}
node_types:
  cpu: {gpus: 0}
  unnamed: {gpus: 2, gpus_by_model: {}}
  both: {gpus: 4, gpus_by_model: {t4: 1, a100: 3}}
  many: {gpus: 8, gpu_model: t4}
gpu_models: {t4: {gres: tesla_t4}, a100: {gres: a100}}
"""


@pytest.mark.parametrize("short", NAMES)
def test_a_model_gets_the_name_that_people_use(short):
    for model in NAMES[short].split():
        assert short_names([model]) == {model: short}
        assert is_amd(model) == (short == "mi250x")


def test_no_two_models_share_a_name():
    names = short_names(["NVIDIAA100_SXM4_80GB", "NVIDIAA100_PCIE_40GB", "nvidia_t4", "tesla_t4", "a30", "a30_1g.6gb"])
    assert {*names.values()} == {"a100_sxm4_80gb", "a100_pcie_40gb", "nvidia_t4", "tesla_t4", "a30", "1g.6gb"}


@pytest.mark.parametrize(
    ("gpus", "model", "queue"),
    [(2, None, "plain"), (4, None, "both"), (1, "t4", "both"), (3, "a100", "both"), (2, "t4", "many")],
)
def test_a_job_goes_where_there_are_enough_of_its_model(tmp_path, gpus, model, queue):
    job = JOB | {"gpus": gpus} | ({"gpu": {"model": model}} if model else {})
    assert f"--partition={queue}" in header(job, write_profile(tmp_path, MIXED))


def test_a_nodes_other_models_do_not_count(tmp_path):
    job = JOB | {"gpus": 4, "gpu": {"model": "a100"}, "queue": "both"}
    assert "at most 3 GPUs" in refusal(job, write_profile(tmp_path, MIXED))


def test_a_job_may_name_a_model_as_the_scheduler_does(tmp_path):
    lines = header(JOB | {"gpus": 2, "gpu": {"model": "tesla_t4"}}, write_profile(tmp_path, MIXED))
    assert {"--partition=many", "--gres=gpu:tesla_t4:2"} <= {*lines}


@pytest.mark.parametrize(("keys", "complaint"), [("gpus: 2", "make 3 GPUs"), ("gpu_model: a", "Keep one")])
def test_a_node_type_may_not_contradict_itself(tmp_path, keys, complaint):
    profile = write_profile(tmp_path, f"extends: slurm\nnode_types: {{n: {{{keys}, gpus_by_model: {{a: 1, b: 2}}}}}}")
    assert complaint in refusal(JOB, profile)
