"""Against a real object store."""

import numpy as np
import pytest

import tensortui
from tensortui.core.errors import ReadError
from tests.helpers import SAMPLE_DUMPS, dump_bytes, normal
from tests.scale.object_store import MINIO, object_store

pytest.importorskip("s3fs")
pytestmark = pytest.mark.skipif(not MINIO, reason="needs minio")


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    with object_store(tmp_path_factory.mktemp("minio")) as system:
        yield system


def test_a_folder_compares_like_a_local_one(store):
    ref, test = SAMPLE_DUMPS / "ref", SAMPLE_DUMPS / "ggml"
    store.put(str(test), "dumps/run", recursive=True)
    report = tensortui.compare(ref, "s3://dumps/run")
    assert report.pairs == tensortui.compare(ref, test).pairs
    assert not report.problems


@pytest.mark.parametrize("path", ["s3://dumps/one/", "s3://dumps/one/x.bin"])
def test_an_object_that_is_replaced_within_a_second_is_refused(store, path):
    store.pipe("dumps/one/x.bin", dump_bytes(array := normal(64, 64)))
    tensor = tensortui.load(path)["x"]
    np.testing.assert_array_equal(tensor[9], array[9])
    store.pipe("dumps/one/x.bin", dump_bytes(-array))
    with pytest.raises(ReadError, match="changed after it was opened"):
        tensor[9]
