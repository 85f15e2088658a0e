import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tensortui.cli.main import main
from tests.helpers import SAMPLE_DUMPS, dump_bytes, noisy, normal, write_run

SAMPLES = [str(SAMPLE_DUMPS / side) for side in ("ref", "ggml")]
ARRAYS = {name: normal(4, 64, seed=seed) for seed, name in enumerate(["z", "a", "sub/m"])}


@pytest.fixture
def run(capsys):
    def run(*args):
        status = main(list(map(str, args)))
        out, err = capsys.readouterr()
        return status, json.loads(out, parse_constant=pytest.fail) if "--json" in args else out, err

    return run


@pytest.fixture
def sides(tmp_path):
    return [write_run(tmp_path / side, ARRAYS) for side in ("ref", "test")]


def test_the_report_on_the_samples_fits_a_screen(run):
    status, out, _ = run("compare", *SAMPLES)
    assert status == 1
    assert out.startswith("first divergence: model.layers.1.mlp.down_proj ↔ ffn_out-1\n")
    assert len(out.splitlines()) <= 24
    assert run(*SAMPLES)[:2] == (1, out)


def test_the_json_of_the_contract(run):
    _, report, _ = run("compare", *SAMPLES, "--json")
    assert report["first_divergence"] == {
        "ref": "model.layers.1.mlp.down_proj",
        "test": "ffn_out-1",
        "position": None,
    }
    pair = next(pair for pair in report["pairs"] if pair["verdict"] == "differs")
    assert (pair["paired_by"], pair["alignment"]) == ("content", ["unit-axes"])
    assert (pair["compared"], pair["max_abs_index"]) == (2880, [0, 0, 507])
    assert pair["rel_l2"] == pytest.approx(0.234, abs=1e-3)
    assert (report["schema"], report["result"], report["problems"]) == (1, "diverged", [])


def test_a_match_says_what_was_checked(run, sides):
    (sides[1] / "out.wav").write_bytes(b"RIFF" + bytes(40))
    status, out, err = run("compare", *sides)
    assert (status, out.splitlines()[0], err) == (0, "no divergence in 3 pairs", "")
    report = run("compare", *sides, "--json")[1]
    assert ([pair["ref"] for pair in report["pairs"]], report["skipped"]) == (
        [*ARRAYS],
        ["out.wav"],
    )


def test_a_truncated_file_is_status_2_unless_something_diverges_or_it_is_excluded(run, sides):
    (sides[1] / "a.bin").write_bytes(dump_bytes(ARRAYS["a"])[:412])
    status, report, err = run("compare", *sides, "--json")
    assert (status, report["pairs"][1]["compared"]) == (2, 100)
    assert "a.bin: truncated: 100 of 256 values" in err
    assert run("compare", *sides, "--exclude", "a")[0] == 0
    (sides[1] / "z.bin").write_bytes(dump_bytes(ARRAYS["z"] * np.inf))
    assert run("compare", *sides, "--json")[0] == 1


def test_a_missing_path_still_gives_json(run, sides):
    status, report, err = run("compare", sides[0], "nowhere", "--json")
    assert (status, report["result"]) == (2, "error")
    assert err == "tensortui: nowhere: no such file or directory\n"


def test_two_files_pair_whatever_their_names(run, sides):
    assert run("compare", sides[0] / "a.bin", sides[1] / "z.bin")[0] == 1


def test_flags_beat_the_config_and_a_tensors_own_tolerance_beats_both(run, sides, tmp_path):
    write_run(sides[1], ARRAYS | {"a": noisy(ARRAYS["a"], 1e-3, seed=99)})
    config = tmp_path / "c.toml"
    config.write_text("atol = 1e-6\n")
    assert run("compare", *sides, "--config", config)[0] == 1
    assert run("compare", *sides, "--config", config, "--atol", "0.1")[0] == 0
    assert run("compare", *sides, "--config", config, "--precision", "q8")[0] == 0
    config.write_text("[tolerance.a]\natol = 0.1\n")
    assert run("compare", *sides, "--config", config, "--atol", "0")[0] == 0


def test_a_saved_config_is_short_and_gives_the_same_pairs(run, tmp_path):
    config = tmp_path / "c.toml"
    guessed = run("compare", *SAMPLES, "--json", "--save-config", config)[1]
    assert '"model.layers.{n}.self_attn.o_proj" = "attn_out-{n}"' in config.read_text()
    ruled = run("compare", *SAMPLES, "--json", "--config", config)[1]
    assert [pair | {"paired_by": "rule"} for pair in guessed["pairs"]] == ruled["pairs"]


def test_names_stay_text(run, tmp_path):
    name = os.fsdecode(b"[b]\x1b[31m\xff")
    for side, sign in ("a", 1), ("b", -1):
        (tmp_path / side).mkdir()
        (tmp_path / side / f"{name}.bin").write_bytes(dump_bytes(sign * ARRAYS["a"]))
    for args in ["compare", tmp_path / "a", tmp_path / "b"], ["ls", tmp_path / "a"]:
        assert r"[b]\x1b[31m\xff" in run(*args)[1]


def test_ls(run):
    status, listing, _ = run("ls", SAMPLES[1], "--json")
    first = listing["tensors"][0]
    assert (status, first["name"], first["shape"], first["strides"]) == (
        0,
        "embd",
        [5, 576],
        [576, 1],
    )
    assert "values" not in first


@pytest.mark.parametrize("args", [["compare", "a"], ["compare", "a", "b", "--precision", "q7"]])
def test_bad_usage(args, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(args)
    assert capsys.readouterr().out == ""


def test_pipes_in_and_out():
    tensortui = f"{sys.executable} -m tensortui"
    script = f"""
        set -e
        {tensortui} compare <(cat embd.bin) - < embd.bin | head -1
        {tensortui} show . | head -1 > /dev/null
    """
    done = subprocess.run(["bash", "-c", script], cwd=SAMPLES[1], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("no divergence in 1 pair\n", "")
