import numpy as np

from tensortui.core.baseline import Baseline, TrustedPair
from tensortui.render.spans import QUIET
from tests.helpers import noisy, normal, write_run
from tests.tui.driving import exploring, in_loop


@in_loop
async def test_the_baseline_is_a_third_side(tmp_path):
    ref = normal(8, 64)
    good, test = noisy(ref, 1e-3), noisy(ref, 1e-3)
    test[5, 7] += 1
    for name, values in ("ref", ref), ("good", good), ("port", test):
        write_run(tmp_path / name, {"x": values})
    async with exploring(
        tmp_path / "ref", tmp_path / "port", baseline=str(tmp_path / "good")
    ) as user:
        assert user.index == (5, 7) and f"baseline {good[5, 7]!s}" in user.text("status")
        assert f"port {test[5, 7]!s}" in user.text("status")
        await user.press("B")
        assert "baseline − ref" in user.text() and "good/x.bin" in user.text("values")
        assert f"baseline {good[5, 7]!s}  Δ" in user.text("status")
        assert str(test[5, 7]) not in user.text("status")
        await user.press("m")
        assert "of the baseline" in user.text()
        await user.press("q", "B")
        assert "port − ref" in user.text()


@in_loop
async def test_a_saved_report_has_no_values_and_may_name_what_neither_side_has():
    run = {"x": normal(8, 64)}
    pairs = [TrustedPair(name, name, 512, 0.0, 0.0) for name in ("x", "gone")]
    async with exploring(run, run, trusted=Baseline("good.json", pairs)) as user:
        assert "gone" in user.text("answer")
        await user.press("f", "E", "q", "B")
        assert "--baseline" in user.text("status")


@in_loop
async def test_what_is_masked_is_dim_and_unmarked(tmp_path):
    mask = np.arange(4) < np.array([[4], [2]])
    np.save(tmp_path / "mask.npy", mask)
    ref = normal(2, 4, 6)
    test = np.where(mask[..., None], ref, 7.25).astype(np.float32)
    async with exploring({"x": ref}, {"x": test}, mask=str(tmp_path / "mask.npy")) as user:
        assert "no divergence" in user.text("answer") and "masked 12 of 48" in user.text()
        await user.answer("g", "1,3,0")
        assert "7.25" in user.text("status") and "masked" in user.text("status")
        lines = user.app.main.canvas.lines
        styles = [span.style for line in lines for span in line if span.text.startswith("7.250")]
        assert styles.count(QUIET) == len(styles) - 1 > 3  # one is under the cursor


@in_loop
async def test_a_pass_does_not_outlast_a_reload_that_failed(tmp_path):
    np.save(mask := tmp_path / "mask.npy", np.ones((2, 4), bool))
    run = {"x": normal(2, 4, 6)}
    async with exploring(run, run, mask=str(mask)) as user:
        mask.unlink()
        await user.press("r", "l")
        assert "no divergence" not in user.text() and "mask.npy" in user.text("answer")
        np.save(mask, np.ones((2, 4), bool))
        await user.press("r")
        assert user.text("answer").startswith(" = no divergence")
