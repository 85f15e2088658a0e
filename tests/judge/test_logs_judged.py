import numpy as np
import pytest

import tensortui
from tests.helpers import SAMPLE_DUMPS, normal


def paddle(path, values, step, total=None):
    total = values.sum(dtype=float) if total is None else total
    banner = f"{'-' * 30} [x] len={len(values)} stride={step} sum={total:f} {{}} {'-' * 30}\n"
    row = "".join(f"{value:f}, " for value in values[::step])
    path.write_text(f"{banner.format('BEGIN')}line[0000] -- {row}\n{banner.format(' END ')}")
    return path


def test_a_log_is_judged_no_finer_than_it_was_printed(tmp_path):
    tiny = normal(20) * 1e-5
    for options in {"precision": "f32"}, {"rtol": 0}:
        assert tensortui.compare(tiny, paddle(tmp_path / "a", tiny, 1), **options).result == "match"
    assert tensortui.compare(tiny, paddle(tmp_path / "a", -tiny, 1)).result == "diverged"


@pytest.mark.parametrize(
    ("unprinted", "verdict"), [(0.01, "close"), (500, "differs"), (np.nan, "differs")]
)
def test_a_printed_sum_shows_what_the_rows_do_not(tmp_path, unprinted, verdict):
    ref = normal(1000)
    ref -= ref.mean()  # a sum of nearly 0 must not be held against itself
    test = ref.copy()
    test[1] += unprinted
    for side in ref, paddle(tmp_path / "a", ref, 50):
        [pair] = tensortui.compare(side, paddle(tmp_path / "b", test, 50)).pairs
        assert (pair.verdict, pair.compared, pair.size) == (verdict, 20, 1000)


def test_a_sum_that_differs_blames_no_printed_element(tmp_path):
    ref = normal(1000)
    test = ref + 1e-3 * (np.arange(1000) >= 800)
    [pair] = tensortui.compare(ref, paddle(tmp_path / "a", test, 20, total=np.nan)).pairs
    assert [finding.kind for finding in pair.findings] == ["nonfinite"]


def op_log(path, types="f32 x f32 -> f32", strides="4:32 x 4:32 -> 4:32", op="ADD"):
    fields = f"a x b -> c : 8:2 x 8:2 -> 8:2 : {types} : {strides} : HTP0 x HTP0 -> HTP0"
    path.write_text(f"ggml-hex: HTP0 execute-op {op}: {fields} : flags 0x0\n")
    return path


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"op": "MUL"}, "the op is MUL, not ADD"),
        ({"types": "f32 x f16 -> f32"}, "b is f16, not f32"),
        ({"strides": "8:4! x 4:32 -> 4:32"}, "a is strided, not contiguous"),
    ],
)
def test_op_logs_compare_by_their_descriptions(tmp_path, change, reason):
    ref = op_log(tmp_path / "a")
    assert tensortui.compare(ref, op_log(tmp_path / "b")).result == "match"
    assert tensortui.compare(ref, op_log(tmp_path / "b", **change)).pairs[0].reason == reason


def first_four(tensor):
    return " ".join(f"{value:f}" for value in np.ravel(tensor)[:4])


def test_a_log_of_first_values_pairs_with_a_folder_by_name(tmp_path):
    dump = tensortui.load(SAMPLE_DUMPS / "ggml")
    (tmp_path / "run.log").write_text(
        "".join(
            f"[Debug] {name}: {list(t.shape)} first4: {first_four(t)}\n" for name, t in dump.items()
        )
    )
    report = tensortui.compare(dump, tmp_path / "run.log", precision="f32")
    assert (report.result, {pair.compared for pair in report.pairs}) == ("match", {4})
