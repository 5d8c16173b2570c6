"""ONNX Runtime and OpenVINO, running a backbone's ONNX export from PyTorch.

Both report their use over the network by default, from the moment that they are imported. They are
imported here alone, after that has been turned off.
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from tagjax.numerics import batching

Network = Callable[[np.ndarray], np.ndarray]

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # OpenVINO then uses a stub.


class Schedule(NamedTuple):
    """How the cores are used: `streams` calls at once share them, each on `batch` images."""

    batch: int
    streams: int


def export(model: torch.nn.Module, pixels: np.ndarray, path: Path) -> None:
    """Writes `model` as ONNX, for any number of images of the size of `pixels`."""
    torch.onnx.export(
        model,
        (torch.tensor(pixels[:2]),),
        path,
        input_names=["pixels"],
        dynamic_axes={"pixels": {0: "batch"}},
        opset_version=20,
        dynamo=False,
    )


def onnx_runtime(path: Path, schedule: Schedule) -> Network:
    """The model in float32, with fixed shapes and all of the runtime's graph optimisations."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = batching.cores() // schedule.streams
    options.add_free_dimension_override_by_name("batch", schedule.batch)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"pixels": pixels})[0]


def openvino(path: Path, dtype: str, schedule: Schedule) -> Network:
    """The model with fixed shapes, in "float32" or "bfloat16"."""
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape([schedule.batch, *model.input().partial_shape[1:]])
    settings = {
        "INFERENCE_PRECISION_HINT": {"float32": "f32", "bfloat16": "bf16"}[dtype],
        "INFERENCE_NUM_THREADS": batching.cores(),
        "NUM_STREAMS": str(schedule.streams),
    }
    compiled = core.compile_model(model, "CPU", settings)
    idle = [compiled.create_infer_request() for _ in range(schedule.streams)]

    def run(pixels: np.ndarray) -> np.ndarray:
        request = idle.pop()
        request.start_async(pixels)  # A synchronous call would not run in a stream.
        request.wait()
        features = request.get_output_tensor().data.copy()
        idle.append(request)
        return features

    # Two first calls at once can deadlock in OpenVINO's binding.
    run(np.zeros(compiled.input().shape, np.uint8))
    return run
