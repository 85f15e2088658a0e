import pytest

import tensortui
from tests.helpers import SAMPLE_DUMPS


@pytest.mark.parametrize(
    ("ref", "test", "first"),
    [
        ("debug_cpu", "debug_gpu", "scores"),
        ("mlir_cpu", "mlir_gpu", "memref__3"),
        ("paddle_cpu", "paddle_xpu", "norm_out"),
        ("cutlass_good", "cutlass_bad", "S"),
        ("hexagon_good", "hexagon_bad", "kq-1"),
    ],
)
def test_each_pair_of_logs_diverges_where_the_manual_says(ref, test, first):
    report = tensortui.compare(*(SAMPLE_DUMPS / "logs" / f"{name}.log" for name in (ref, test)))
    assert report.first_divergence.ref == first
