import numpy as np
import pytest

import tensortui
from tensortui.cli.main import main
from tensortui.core.errors import UsageError
from tensortui.core.settings import Settings, Tolerance
from tensortui.formats.config import config_text, read_config
from tests.helpers import normal, write_run

TEXT = """precision = "q8"
exclude = ["*(view)*"]

[pairs]
"layers.{n}.o_proj" = "attn_out-{n}"

[tolerance."lm_head"]
rtol = 1e-2
"""
SETTINGS = Settings(
    precision="q8",
    exclude=("*(view)*",),
    pairs={"layers.{n}.o_proj": "attn_out-{n}"},
    tolerances={"lm_head": Tolerance(rtol=0.01)},
)


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "c.toml").write_bytes(text.encode(encoding))
    return read_config(str(tmp_path / "c.toml"))


@pytest.mark.parametrize(
    "text",
    [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", " \r\n\r\n  "), TEXT.replace('"q8"', '" q8 "')],
)
def test_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == SETTINGS


def test_settings_read_back(tmp_path):
    settings = Settings(
        rtol=0.0,
        equal_nan=True,
        unpaired=('we"ird\x1b',),
        order=str(tmp_path / "order.txt"),
        layouts={"Q*": "interleaved 64"},
        tolerances={"a.b": Tolerance(1e-3, 1e-5)},
    )
    assert read(tmp_path, config_text(settings, str(tmp_path / "c.toml"))) == settings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('precison = "q8"', "did you mean 'precision'"),
        ('precision = "q7"', "precision is one of"),
        ('rtol = "1e-3"', "rtol must be a number"),
        ("rtol = -1", "not negative"),
        ("[tolerance.x]\nrtoll = 1", "did you mean 'rtol'"),
        ("[tolerance.layers.0]\nrtol = 1", "needs quotes"),
        ('[pairs]\nlayers.0 = "x"', "needs quotes"),
        ('[pairs]\nprecision = "q8"', "move it above"),
        ("exclude = [1]", "list of globs"),
        ("precision = q8", "line 1"),
    ],
)
def test_mistakes_name_their_cause(tmp_path, text, message):
    with pytest.raises(UsageError, match=rf"c\.toml: .*{message}"):
        read(tmp_path, text)


def test_utf16_is_named(tmp_path):
    with pytest.raises(UsageError, match="save it as UTF-8"):
        read(tmp_path, TEXT, "utf-16")


@pytest.mark.parametrize("names", [(" (view)", "x "), ("a{n}", "b"), ("l{n}.1", "l{n}.2")])
def test_saved_rules_hold_for_odd_names(tmp_path, names):
    ref = write_run(tmp_path / "ref", {"p": normal(64), "q": normal(64, seed=1)})
    test = tmp_path / "test.npz"
    np.savez(test, **{name: normal(64, seed=seed) for seed, name in enumerate(names)})
    config = tmp_path / "c.toml"
    assert main(["compare", str(ref), str(test), "--save-config", str(config)]) == 0
    pairs = tensortui.compare(ref, test, config=config).pairs
    assert [(pair.test, pair.paired_by) for pair in pairs] == [(name, "rule") for name in names]


def test_a_stray_space_in_a_rule_is_ignored(tmp_path):
    (config := tmp_path / "c.toml").write_text('[pairs]\n" p" = "q "\n')
    [pair] = tensortui.compare({"p": normal(4)}, {"q": normal(4)}, config=config).pairs
    assert pair.paired_by == "rule"


def test_a_tensor_may_be_named_like_a_setting(tmp_path):
    (path := tmp_path / "c.toml").write_text("[tolerance.mask]\natol = 1")
    assert read_config(str(path)).tolerances["mask"].atol == 1
