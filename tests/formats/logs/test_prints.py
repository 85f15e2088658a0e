"""Printed tensors, from the real printers of NumPy and PyTorch, and in the style of others."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tensortui
from tensortui.formats.logs import text as log_text
from tests.formats.logs.reading import contents, listed, tensors
from tests.helpers import normal, write_run

SHAPES = st.lists(st.integers(1, 9), min_size=1, max_size=4).map(tuple)
DTYPES = st.sampled_from(["float32", "float64", "float16", "int64", "uint8", "bool", "complex64"])


@st.composite
def arrays(draw):
    rng, dtype = np.random.default_rng(draw(st.integers(0, 999))), np.dtype(draw(DTYPES))
    shape = draw(SHAPES)
    if dtype.kind in "iub":
        return rng.integers(0, 2 if dtype.kind == "b" else 200, shape).astype(dtype)
    values = rng.standard_normal(shape) * draw(st.sampled_from([1e-3, 1, 30, 3e3]))
    if dtype.kind == "c":
        return (values + 1j * rng.standard_normal(shape)).astype(dtype)
    values.flat[0] = draw(st.sampled_from([values.flat[0], 0, np.nan, -np.inf]))
    return values.astype(dtype)


def check(text, array, edge):
    [tensor] = tensors(text)
    shown = np.ones(array.shape, bool)
    for axis, extent in enumerate(array.shape):
        if edge and extent > 2 * edge:
            np.moveaxis(shown, axis, 0)[edge:-edge] = False
    if array.dtype.kind == "c":
        array, shown = np.stack([array.real, array.imag], -1), np.stack([shown, shown], -1)
    assert (tensor.name, tensor.shape) == ("layer.0", array.shape)
    assert [value is not None for value in listed(tensor)] == shown.ravel().tolist()
    # NumPy prints just enough digits to find the value again in its own type.
    own = np.finfo(array.dtype).eps if array.dtype.kind == "f" else 0
    absolute, relative = tensor.rounding
    read, wanted = np.asarray(tensor)[shown].astype(float), array[shown].astype(float)
    np.testing.assert_allclose(read, wanted, relative + own, absolute * 1.001 + 6e-8 * (own > 1e-4))


@given(arrays(), st.sampled_from([0, 1, 3]), st.integers(30, 75), st.sampled_from([str, repr]))
def test_numpy(array, edge, width, printer):
    options = {"threshold": 0 if edge else 10**6, "edgeitems": edge or 3, "linewidth": width}
    with np.printoptions(**options):
        text = f"warming up\nlayer.0 {array.shape}:\n{printer(array)}\ndone\n"
    check(text, array, edge)


@given(arrays(), st.sampled_from([0, 1, 3]), st.sampled_from([40, 80]), st.booleans())
def test_pytorch(array, edge, width, logged):
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(array)
    tensor = tensor.requires_grad_().clone() if array.dtype.kind == "f" else tensor
    torch.set_printoptions(threshold=0 if edge else 10**6, edgeitems=edge or 3, linewidth=width)
    try:
        text = f"layer.0: {tensor.shape} {tensor!r}\n"
    finally:
        torch.set_printoptions(profile="default")
    if logged:
        lines = [f"[rank0]: 12:00:{n % 60:02}.5 {s}\r\n" for n, s in enumerate(text.splitlines())]
        text = "".join(line + "found 3\r\n" * line.endswith("],\r\n") for line in lines)
    check(text, array, edge)


@pytest.mark.parametrize(
    ("text", "name", "dtype", "shape"),
    [
        ("y = Array([[1., 2.],\n       [3., 4.]], dtype=bfloat16)", "y", "bf16", (2, 2)),
        ("gpu: array([[1, 2],\n       [3, 4]], dtype=float16)", "gpu", "f16", (2, 2)),
        ("y tf.Tensor(\n[[1 2]\n [3 4]], shape=(2, 2), dtype=int32)", "y", "i32", (2, 2)),
        (
            "y <tf.Tensor: shape=(4,), dtype=float32, numpy=\n"
            "array([1., 2., 3., 4.], dtype=float32)>",
            *("y", "f32", (4,)),
        ),
        ("y:\n[[1, 2],\n [3, 4]]\nTensor[[2, 2], u32, cuda:0]", "y", "u32", (2, 2)),
        (
            "y=ttnn.Tensor([[1.0, 2.0],\n [3.0, 4.0]], shape=Shape([2[32], 2[32]]), "
            "dtype=DataType::BFLOAT16, layout=Layout::TILE)",
            *("y", "bf16", (2, 2)),
        ),
        ("Output 0: tensor(sizes=[2, 1, 2], [1., 2., 3., 4.])", "Output 0", "f32", (2, 1, 2)),
        (
            "y Tensor(shape=[4], dtype=float16, place=Place(gpu:0), stop_gradient=True,\n"
            "       [1., 2., 3., 4.])",
            *("y", "f16", (4,)),
        ),
        ("%w = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>", "w", "i8", (2, 2)),
        ('%w = arith.constant dense<"0x01020304"> : tensor<2x2xi8>', "w", "i8", (2, 2)),
        ("dense<[0x3C00, 2.0, 3.0, 4.0]> : tensor<4xf16>", "tensor", "f16", (4,)),
        ("INFO:root:layer 3 out: [1.0, 2.0, 3.0, 4.0]", "layer 3 out", "f32", (4,)),
        ("y [np.float32(1.0), np.float32(2.0), 3.0, 4.0]", "y", "f32", (4,)),
        ("Output(loss=None, logits=tensor([1., 2., 3., 4.]))", "logits", "f32", (4,)),
        ("w Parameter containing:\ntensor([1., 2., 3., 4.], requires_grad=True)", "w", "f32", (4,)),
        ("x torch.Size([9, 64]) tensor([1., 2., 3., 4.])", "x", "f32", (4,)),  # of a slice
        ("[attn] tensor([1., 2., 3., 4.], device='mps:0')", "attn", "f32", (4,)),
        ("[1, 2, 3, 4]", "tensor", "i64", (4,)),
    ],
)
def test_other_printers(text, name, dtype, shape):
    for ending in "\n", "":
        [tensor] = tensors(text + ending)
        assert (tensor.name, tensor.dtype, tensor.shape) == (name, dtype, shape)
        assert listed(tensor) == [1, 2, 3, 4]
        assert contents(text + ending).broke_off is None


def test_several_on_a_line_with_scalars_and_empty_ones():
    found = tensors("{'a': tensor([1, 2]), 'b': tensor(0.5), 'c': tensor([], size=(0, 3))}\n")
    assert [(t.name, t.shape) for t in found] == [("a", (2,)), ("b", ()), ("c", (0, 3))]


def test_a_flat_list_with_a_gap_fills_its_sizes():
    [tensor] = tensors("Output 0: tensor(sizes=[2, 3], [1., 2., ..., 5., 6.])\n")
    assert (tensor.shape, listed(tensor)) == ((2, 3), [1, 2, None, None, 5, 6])


def test_prints_may_span_chunks(monkeypatch):
    text = "".join(f"x{n}:\n{normal(5, 7, seed=n).astype('f2')!r}\n" for n in range(20))
    whole = [(t.name, t.dtype, t.line, listed(t)) for t in tensors(text)]
    monkeypatch.setattr(log_text, "CHUNK_BYTES", 100)
    assert [(t.name, t.dtype, t.line, listed(t)) for t in tensors(text)] == whole
    assert len(whole) == 20


@pytest.mark.parametrize(
    "text",
    [
        "epoch 1 loss tensor(2.3026, grad_fn=<NllLossBackward0>)\nepoch 2 loss tensor(1.9)\n",
        "a.py:3: UserWarning: slow\n  x = torch.tensor([1.0, 2.0]) + np.array([1.0, y])\n",
        "step 1 loss tensor([2.3026])\nstep 2 loss tensor([1.9])\n",
        "betas=[0.9, 0.999] mean=[0.485, 0.456, 0.406]\nshape [1, 9, 128]\n[12.345678] usb 1-1\n",
        "epoch 3 per class [0.91, 0.85, 0.77, 0.66]\n 50%|#| 5/10 [00:01<00:02, 3.2it/s]\n",
        "padding=[[0, 0], [1, 1], [1, 1], [0, 0]]\neval f1 [0.91, 0.85, 0.77, 0.66, n/a]\n",
        "ids [[1, 2], [3]]\ntokens: [1, 15043, 29892, 3186]\nsee [1] and [2, 3]\n",
    ],
)
def test_a_training_log_holds_no_tensors(text):
    assert contents(text) is None


def test_a_readme_holds_no_tensors(tmp_path):
    folder = write_run(tmp_path, {"x": normal(3)})
    for name in "README", "notes.md":
        (folder / name).write_text("It prints\n\n    tensor([[1.5, 2.5], [3.5, 4.5]])\n")
    assert list(tensortui.load(folder)) == ["x"]


def test_a_print_that_is_cut_off_keeps_its_values():
    found = contents("x torch.Size([3, 2]) tensor([[1.5, 2.5],\n        [3.5, 4.2")
    assert listed(found.tensors[0]) == [1.5, 2.5, 3.5, None, None, None]
    assert "breaks off" in found.broke_off


@pytest.mark.parametrize(
    "rest", ["        [3.0, 4.0, 5.0]])\n", "        [3.0, warning: hot\n4.0]])\ny tensor([1.0])\n"]
)
def test_a_broken_print_is_a_problem(rest):
    [problem] = contents("x tensor([[1.0, 2.0],\n" + rest).problems
    assert problem.startswith("line 1: a print cannot be read")


@pytest.mark.parametrize("text", ["tensor([1.0, 2.0, hot\n3.0])\n", "[[1. 2.]\n [3. 4.]\n [5.]]\n"])
def test_no_print_is_lost_in_silence(text):
    assert "a print cannot be read" in contents(text).problems[0]


def test_deep_nesting_is_refused():
    assert "nested too deeply" in contents("tensor(" + "[" * 200_000).problems[0]
    for opener in "[", "[ ", "[\n":
        assert contents(opener * 200_000 + "1.5") is None


@pytest.mark.parametrize("label", ["{name}: ", ""])
def test_a_shape_that_was_not_printed_comes_from_the_other_side(tmp_path, label):
    run = {"a": normal(1, 40, 64), "b": normal(1, 40, 96, seed=1), "c": normal(1, 40, 64, seed=2)}
    log = tmp_path / "ref.log"
    log.write_text("".join(f"{label.format(name=name)}{run[name]}\n" for name in run))
    report = tensortui.compare(log, write_run(tmp_path / "good", {n: a[0] for n, a in run.items()}))
    assert ([pair.test for pair in report.pairs], report.first_divergence) == (list(run), None)
    run["c"][0, -1] *= 2
    assert tensortui.compare(log, write_run(tmp_path / "bad", run)).first_divergence.test == "c"


@pytest.mark.parametrize(
    ("words", "absolute", "relative"),
    [
        ("0.1234, 12.5000, 0.0000, 1.0001", 5e-5, 0),
        ("1.2345e-05, 1.0000e+02, 0.0000e+00, 1.0000e+00", 5e-10, 5e-5),
        ("0.5, 1.5, 2.0, 0.25", 0, 5e-6),
    ],
)
def test_the_rounding_follows_the_digits(words, absolute, relative):
    assert tensors(f"tensor([{words}])\n")[0].rounding == pytest.approx((absolute, relative))


@pytest.mark.parametrize("show", [str, repr])
@pytest.mark.parametrize(
    "options", [{"edgeitems": 5}, {"precision": 2}, {"threshold": 10**6, "precision": 4}]
)
def test_two_sides_printed_with_other_options(tmp_path, show, options):
    array, ref, test = normal(40, 64), tmp_path / "ref.txt", tmp_path / "test.txt"
    ref.write_text(show(array))
    for fault in 0, 0.05:
        array[-1, 1] += fault
        with np.printoptions(**options):
            test.write_text(show(array))
        for sides in (ref, test), (test, ref):
            report = tensortui.compare(*sides, precision="f32")
            assert (report.first_divergence is None) == (not fault)


@pytest.mark.parametrize(
    "text",
    [
        "y [1.5 2.5 3.5 4.5 5.5] float32",
        "scale=0.5 y [1.5 2.5 3.5 4.5 5.5]",
        "y [1, 5, 7, 9, 11]",
        "> y tensor([1.5, 2.5,\n>         3.5, 4.5, 5.5])",
    ],
)
def test_a_row_beside_a_clear_print_is_not_dropped(text):
    _, row = contents(f"x tensor([1.5, 2.5])\n{text}\n").tensors
    assert (row.shape, row.source.complete) == ((5,), True)


@pytest.mark.parametrize(
    "line",
    [
        "y{}",
        "y[0]{}",
        "y({})",
        "({}, 3)",
        "loss per token: {}",
        "y matrix([{}])",
        "y Tensor[0.5, 1.5, 2.5, 3.5; f32, cuda:0]",
        "y [\n  0.5,\n  1.5,\n  2.5,\n  3.5\n]",
    ],
)
def test_a_row_is_found_however_it_is_labelled(line):
    _, row = tensors(f"x tensor([1.5, 2.5])\n{line.format([0.5, 1.5, 2.5, 3.5])}\n")
    assert listed(row) == [0.5, 1.5, 2.5, 3.5]


def test_a_short_result_counts_and_a_setting_does_not():
    found = tensors("x tensor([1.5])\nbetas [0.9, 0.999]\np [0.5312744]\nq [inf, 0.5]\n")
    assert [t.name for t in found] == ["x", "p", "q"]


def test_a_python_list_of_whole_numbers():
    assert tensors(f"codes: {np.arange(24).reshape(4, 6).tolist()}\n")[0].shape == (4, 6)


@pytest.mark.parametrize("show", [lambda a, b: f"{a} {b}", lambda a, b: f"{[a, b]}"])
def test_a_print_that_starts_on_the_last_row_of_another(show):
    a, b = np.full((2, 5, 3), 0.5) + np.arange(30).reshape(2, 5, 3)
    found = contents(show(a, b) + "\n")
    assert [np.asarray(t).tolist() for t in found.tensors] == [a.tolist(), b.tolist()]


@pytest.mark.parametrize(
    "text",
    [
        "y [1.5 2.5 3.5 4.5 -- 6.5]",
        "dense<[(1.0,2.0)]> : tensor<1xcomplex<f32>>",
        'dense<"0x0000803F0000803F"> : tensor<1xcomplex<f32>>',
        'dense<"0x0000803F0000803F"> : tensor<3xf32>',
    ],
)
def test_what_cannot_be_read_is_named(text):
    found = contents(f"x tensor([1.5, 2.5])\n{text}\n")
    assert len(found.tensors) == 1
    assert found.problems[0].startswith("line 2: a print cannot be read")


@pytest.mark.parametrize(
    ("constant", "values"),
    [
        ('"0x0501"> : tensor<9xi1>', [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        ('"0x0100000000000000"> : tensor<1xindex>', [1]),
        ('"0x0000803F"> : tensor<2x2xf32>', [1, 1, 1, 1]),
    ],
)
def test_constants_in_hex(constant, values):
    assert listed(tensors(f"dense<{constant}\n")[0]) == values
