import platform
import socket

import pytest

from apex_build.core.arch import arch_list
from apex_build.core.errors import InputError, UnsupportedError
from apex_build.core.events import Caution
from apex_build.toolchain.gpus import partitions, sinfo
from support.events import listen
from support.gpus import T4, fake_smi, wanted
from support.slurm import Node, require_slurm, slurm_cluster, write_client_config

OTHER_CPU = {"x86_64": "i686", "aarch64": "armv8l"}[platform.machine()]
DECLARED = [
    Node("hopper", "gpu:nvidia_h100_80gb_hbm3:8"),
    Node("featured", "gpu:8", "ib,rack-a10,4090,L40S"),
    Node("capability", "gpu:tesla:2", "GPU_CC:7.0"),
    Node("mig", "gpu:1g.10gb:7,gpu:3g.40gb:2", "a100"),
    Node("mixed", "gpu:v100l:2,gpu:rtx:2", "v100"),
    Node("vague", "gpu:tesla:2,gpu:kepler:2"),
    Node("cpu", features="h100"),
]


@pytest.fixture(scope="module")
def running():
    with slurm_cluster(Node("batch", "gpu:a100:2"), DECLARED) as cluster:
        yield cluster


@pytest.fixture
def cluster(running, setenv):
    setenv(running.env)
    return running


def ask(events, partition=None, text="auto"):
    listen(events.append)
    found = wanted(text, partition=partition)
    return found.archs and arch_list(found.archs), found.source


def cautions(events):
    return [event.text for event in events if isinstance(event, Caution)]


def test_a_login_node_builds_for_all_partitions(cluster, setenv, events):
    setenv({"TORCH_CUDA_ARCH_LIST": "7.5", "SINFO_PARTITION": "cpu"})
    assert ask(events) == ("7.0;8.0;8.9;9.0", "slurm")
    assert [text.split()[1] for text in cautions(events)] == ["mixed", "vague", "vague"]


@pytest.mark.parametrize(
    ("partition", "archs"),
    [
        ("batch", "8.0"),
        ("hopper", "9.0"),
        ("featured", "8.9"),
        ("capability", "7.0"),
        ("mig", "8.0"),
        ("batch,hopper", "8.0;9.0"),
    ],
)
def test_one_partition(cluster, events, partition, archs):
    assert ask(events, partition) == (archs, "slurm")
    assert cautions(events) == []


def test_local_gpus_come_first_unless_a_partition_is_named(cluster, tmp_path, setenv, events):
    setenv(fake_smi(tmp_path, [T4]))
    assert ask(events) == ("7.5", "gpus")
    setenv({"TORCH_CUDA_ARCH_LIST": "8.6"})
    assert ask(events, "hopper", text=None) == ("9.0", "slurm")


def test_a_feature_does_not_speak_for_a_second_kind_of_card(cluster, events):
    assert ask(events, "mixed") == ("7.0", "slurm")
    [caution] = cautions(events)
    assert "srun --partition=mixed --gres=gpu:rtx:1 nvidia-smi" in caution


def test_a_partition_that_identifies_nothing_is_not_guessed_at(cluster, events):
    with pytest.raises(UnsupportedError, match="srun --partition=vague --gres=gpu:tesla:1"):
        ask(events, "vague")


@pytest.mark.parametrize(("name", "cause"), [("cpu", "has no GPUs"), ("-x", "has no partition")])
def test_a_wrong_partition_is_told_the_right_ones(cluster, events, name, cause):
    with pytest.raises(InputError, match=f"{cause}.* batch, capability, featured"):
        ask(events, name)


def test_the_cluster_runs_jobs(cluster, tmp_path):
    output = tmp_path / "job.out"
    job = ["--gres=gpu:a100:1", f"--output={output}", "--wrap=echo $SLURM_JOB_PARTITION"]
    assert cluster.run("sbatch", *job).returncode == 0, cluster.logs()
    cluster.wait_for_jobs()
    assert output.read_text() == "batch\n"


def test_another_cpu_type_is_warned_of(setenv, events):
    with slurm_cluster(worker_prefix=("setarch", "linux32")) as foreign:
        setenv(foreign.env)
        assert ask(events, "batch") == ("8.0", "slurm")
    [caution] = cautions(events)
    assert f"Partition batch has {OTHER_CPU} CPUs" in caution
    assert "`srun --partition=batch --gres=gpu:1` in front of this command" in caution


def test_an_unreachable_controller_is_a_warning_unless_asked_for(
    tmp_path, setenv, monkeypatch, events
):
    require_slurm()
    monkeypatch.setattr(partitions, "_AUTO_TIMEOUT", 0.3)
    monkeypatch.setattr(partitions, "_PARTITION_TIMEOUT", 0.3)
    with socket.socket() as refusing:
        refusing.bind(("127.0.0.1", 0))
        setenv({"SLURM_CONF": str(write_client_config(tmp_path, refusing.getsockname()[1]))})
        assert ask(events) == (None, "all")
        assert "sinfo" in cautions(events)[0]
        with pytest.raises(UnsupportedError, match="sinfo"):
            ask(events, "batch")


def test_an_sinfo_without_configuration_is_not_run(monkeypatch, events):
    require_slurm()
    monkeypatch.delenv("SLURM_CONF")
    monkeypatch.setattr(sinfo, "_CONFIGS", ())
    monkeypatch.setattr(sinfo, "_ask", lambda *_: pytest.fail("sinfo was run"))
    assert ask(events) == (None, "all")
    with pytest.raises(UnsupportedError, match="SLURM_CONF"):
        ask(events, "batch")


def test_a_typed_list_needs_no_slurm(events):
    assert ask(events, "batch", text="9.0") == ("9.0", "option")
    assert "no effect" in cautions(events)[0]
