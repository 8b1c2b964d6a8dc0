"""Exporting the operation table's calls, and editing the files of programs."""

import json
import zlib

import numpy as np
import onnx
import onnxruntime
import safetensors
import safetensors.numpy

import sampan as torch
from harness.trial import as_list, fill

# The results' shapes, or the results themselves, are Python's reading of tensors' values.
NEED_VALUES = "needs a tensor's values"


def as_function(trial):
    """The trial's call as a function of a list of its tensors."""

    def function(tensors):
        args, kwargs = fill(trial.call, tensors, trial.dtype, "cpu")
        return as_list(trial.case.callable()(*args, **kwargs))

    return function


def seeded(function, *args):
    torch.manual_seed(0)
    return function(*args)


def session(model):
    """Checks an ONNX model, given as bytes or a path, and opens it."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def run_session(opened, tensors):
    arrays = [tensor.numpy(force=True).copy() for tensor in tensors]
    names = [port.name for port in opened.get_inputs()]
    return opened.run(None, dict(zip(names, arrays, strict=True)))


def read_file(path):
    """A program's metadata, with the graph parsed, and its tensors."""
    with safetensors.safe_open(path, "np") as file:
        metadata = file.metadata()
    return metadata | {"graph": json.loads(metadata["graph"])}, safetensors.numpy.load_file(path)


def write_file(path, metadata, tensors):
    """The opposite of read_file, with a checksum that matches."""
    graph = metadata["graph"]
    graph = graph if isinstance(graph, str) else json.dumps(graph)
    content = (graph + metadata["nesting"]).encode()
    content += b"".join(np.ascontiguousarray(tensors[name]).tobytes() for name in sorted(tensors))
    checked = {"graph": graph, "crc32": f"{zlib.crc32(content):08x}"}
    safetensors.numpy.save_file(tensors, path, metadata | checked)
