import json
import os
import subprocess
import sys
from dataclasses import replace

from support.gpus import A100, H100, T4, V100, fake_nvml, fake_smi

REPORT = """
import json
from apex_build.toolchain.gpus import driver_version, visible_gpus
print(json.dumps([driver_version(), *(f"{gpu.name} {gpu.arch}" for gpu in visible_gpus())]))
"""


def seen_by_a_child(env):
    output = subprocess.check_output([sys.executable, "-c", REPORT], env={**os.environ, **env})
    return json.loads(output)


def test_nvml_is_asked_before_nvidia_smi(tmp_path):
    env = {**fake_nvml(tmp_path, [T4, H100], "575.1"), **fake_smi(tmp_path, [V100])}
    assert seen_by_a_child(env) == ["575.1", "Tesla T4 7.5", "NVIDIA H100 80GB HBM3 9.0"]


def test_nvidia_smi_answers_where_nvml_finds_no_driver(tmp_path):
    env = {**fake_nvml(tmp_path, []), **fake_smi(tmp_path, [T4], "470.2")}
    assert seen_by_a_child(env) == ["470.2", "Tesla T4 7.5"]


def test_a_forbidden_gpu_does_not_hide_the_others(tmp_path):
    env = fake_nvml(tmp_path, [replace(H100, forbidden=True), T4])
    assert seen_by_a_child(env)[1:] == ["Tesla T4 7.5"]


def test_a_mig_id_means_a_gpu_in_mig_mode(tmp_path):
    env = fake_nvml(tmp_path, [T4, replace(A100, mig=True), H100])
    env["CUDA_VISIBLE_DEVICES"] = "MIG-0f0e0d0c-0000-5000-8000-0123456789ab"
    assert seen_by_a_child(env)[1:] == ["NVIDIA A100-SXM4-80GB 8.0"]
