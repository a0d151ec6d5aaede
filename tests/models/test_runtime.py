"""The inference runtime: its conversion cache, thread safety, device selection and offline operation."""

import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from oavat_models.errors import ModelError
from oavat_models.inference import runtime
from oavat_models.inference.inputs import TensorInput
from oavat_models.inference.runtime import load_network, resolve_device
from oavat_models.options import ModelOptions

OFFLINE_CLI_SCRIPT = """
import os, sys
def exit_on_socket_use(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments, file=sys.stderr, flush=True)
        os._exit(9)
sys.addaudithook(exit_on_socket_use)
from oavat_bt.cli import main
try:
    main(sys.argv[1:])
finally:
    print("torch" in sys.modules)
"""


class ScaleModule(torch.nn.Module):
    def __init__(self, factor):
        super().__init__()
        self.metadata = {"factor": factor}

    def forward(self, values):
        return values * self.metadata["factor"]


class ScaleNetworkLoader:
    """Loads a network that multiplies by the integer in `weights_path`, and counts its conversions."""

    def __init__(self, weights_path):
        self.weights_path = weights_path
        self.conversion_count = 0

    def load(self):
        inputs, options = [TensorInput((2,), (0,))], ModelOptions(device="cpu")
        # The name selects a source file for the cache key, so it must be a module of oavat_models.networks.
        return load_network("pooled", self._build_module, inputs, options, weight_paths=[self.weights_path])

    def _build_module(self):
        self.conversion_count += 1
        return ScaleModule(int(self.weights_path.read_text()))


@pytest.fixture
def loader(tmp_path, empty_cache):
    (tmp_path / "factor.txt").write_text("2")
    return ScaleNetworkLoader(tmp_path / "factor.txt")


def test_network_is_converted_once_and_again_when_its_weights_change(loader):
    values = np.arange(5, dtype=np.float32)
    for _ in range(2):
        assert (loader.load()(values)[0].tolist(), loader.conversion_count) == ([0, 2, 4, 6, 8], 1)
    loader.weights_path.write_text("10")
    assert (loader.load().metadata, loader.conversion_count) == ({"factor": 10}, 2)


def test_network_is_thread_safe(loader):
    network, inputs = loader.load(), [np.full(size, size, np.float32) for size in range(1, 100)]
    with ThreadPoolExecutor(4) as executor:
        outputs = list(executor.map(network, inputs))
    assert all(np.array_equal(output, 2 * values) for [output], values in zip(outputs, inputs, strict=True))


def test_failed_conversion_leaves_no_cache_entry(loader, empty_cache):
    loader.weights_path.write_text("two")
    with pytest.raises(ValueError, match="two"):
        loader.load()
    assert not [path for path in (empty_cache / "networks").iterdir() if path.is_dir()]


@pytest.mark.parametrize("file_name", ["network.bin", "network.xml", "metadata.json", "checksums.json"])
@pytest.mark.parametrize("is_deleted", [False, True])
def test_corrupt_cache_entry_is_converted_again(loader, empty_cache, file_name, is_deleted):
    loader.load()
    path = next(empty_cache.glob(f"networks/*/{file_name}"))
    path.unlink() if is_deleted else path.write_bytes(bytes(path.stat().st_size))
    runtime._compile_model.cache_clear()  # Simulate a new process.
    for _ in range(2):
        assert (loader.load()(np.ones(2, np.float32))[0].tolist(), loader.conversion_count) == ([2, 2], 2)


@pytest.mark.skipif(torch.cuda.is_available(), reason="a CUDA device is available")
def test_unavailable_gpu_is_an_error_not_a_fallback():
    with pytest.raises(ModelError, match="no 'cuda' device"):
        resolve_device("cuda")


@pytest.mark.slow
def test_fetched_models_load_without_sockets_or_torch(oavat, photos, save_image, tmp_path):
    assert oavat("models", "fetch", "--set", "models.device=cpu").code == 0
    mission_path, photo_name = tmp_path / "mission.yaml", save_image(photos["car"]).name
    mission_path.write_text(
        f"targets: {{a: {{reference: {photo_name}}}}}\nmodels: {{device: cpu}}\ntree: land"
    )
    command = [sys.executable, "-c", OFFLINE_CLI_SCRIPT, "models", "fetch", mission_path]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    assert process.stdout.split()[-1] == "False", "torch must not be imported"


def test_error_for_an_uncached_model_without_a_hub_says_to_fetch(tmp_path):
    with socket.socket() as non_listening_socket:
        non_listening_socket.bind(("127.0.0.1", 0))
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{non_listening_socket.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path),
            "NO_PROXY": "*",
        }
        command = [sys.executable, "-m", "oavat_bt", "enroll", "a.jpg", "--out", tmp_path / "a.npz"]
        process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 2
    assert "oavat models fetch" in process.stderr


RUN_ALL_NETWORKS_SCRIPT = """
import sys
import numpy as np
from oavat_models.inference import runtime
from oavat_models.options import ModelOptions
from oavat_models.predictors.patch_matcher import PatchMatcher
from oavat_skills.perception.pipeline import PerceptionPipeline

compile_model, outputs = runtime._compile_model, []

def compile_and_run(path, thread_count):
    model, rng = compile_model(path, thread_count), np.random.default_rng(0)
    arrays = []
    for port in model.inputs:
        lengths = [axis.get_length() if axis.is_static else None for axis in port.partial_shape]
        shape = [length or (224 if index else 2) for index, length in enumerate(lengths)]
        dtype = port.element_type.to_dtype()
        arrays.append((rng.random(shape) * (255 if dtype == np.uint8 else 1)).astype(dtype))
    outputs.extend(output.ravel() for output in model(arrays).to_tuple())
    return model

runtime._compile_model = compile_and_run
options = ModelOptions(device="cpu", threads=int(sys.argv[1]))
PerceptionPipeline({}, options, moves=True, lock_step=True).close()
PatchMatcher(options)
np.savez(sys.argv[2], *outputs)
"""


@pytest.mark.slow
def test_every_default_network_gives_the_same_outputs_at_any_thread_count_with_avx2(tmp_path):
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"}
    paths = {thread_count: tmp_path / f"{thread_count}.npz" for thread_count in (1, 2)}
    for thread_count, path in paths.items():
        command = [sys.executable, "-c", RUN_ALL_NETWORKS_SCRIPT, str(thread_count), path]
        subprocess.run(command, env=environment, check=True)
    single_threaded, multi_threaded = map(np.load, paths.values())
    assert len(single_threaded) == len(multi_threaded) >= 6
    for name, output in single_threaded.items():
        np.testing.assert_allclose(output, multi_threaded[name], atol=1e-3)
