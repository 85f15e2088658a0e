"""Writers for the tests of binary formats."""

import zipfile

import gguf
import numpy as np

from tests.helpers import SAMPLES

TORCH_SAMPLES = SAMPLES / "torch"  # written by PyTorch 2.13


def write_gguf(path, tensors, architecture="llama", alignment=None):
    """`tensors` maps a name to an array, or to its encoded bytes and their type."""
    writer = gguf.GGUFWriter(path, architecture)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_token_list(["a", "bc", "é"])
    writer.add_token_scores([0.5, 1.5, 2.5])
    for name, tensor in tensors.items():
        data, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, data, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def quantised(array, name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    return gguf.quantize(array, kind), kind


def write_torch_pickle(path, pickled, **storages):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", pickled)
        for key, data in storages.items():
            archive.writestr(f"archive/data/{key}", data)
    return path


def cut(path, size):
    path.write_bytes(path.read_bytes()[:size])
    return path


def assert_holds(dump, arrays):
    assert (list(dump), dump.problems) == (list(arrays), ())
    for name, array in arrays.items():
        np.testing.assert_array_equal(np.asarray(dump[name]), array, strict=True)


def messages(dump):
    return " | ".join(problem.message for problem in dump.problems)
