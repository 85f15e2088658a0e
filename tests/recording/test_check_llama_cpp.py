"""A small random Llama in transformers against the real llama.cpp."""

import numpy as np
import pytest

from tests.helpers import opened
from tests.recording.tiny_models import write_gguf


@pytest.fixture(autouse=True)
def programs(ggml_prefix, monkeypatch):
    monkeypatch.setenv("PATH", str(ggml_prefix / "bin"), prepend=":")


def completion(gguf, prompt="The old keeper climbed the stairs"):
    return ["llama-completion", "-m", gguf, "-p", prompt, "-n", "3", "-c", "256", "--ignore-eos"]


def test_a_correct_port_passes_and_its_dumps_can_be_kept(cli, llama):
    gguf = write_gguf(llama, "q8.gguf", quantised=True)
    done = cli("check", llama, gguf, "--json", "--keep", "kept")
    assert (done.status, opened("kept/test").precision) == (0, "q8")
    assert "tokenizers" not in done.err
    ref, test = opened("kept/ref"), opened("kept/test")
    assert ref.tokens == test.tokens
    assert len(test.tokens[0]) >= 32
    assert list(map(len, test.tokens[1:])) == [1, 1]
    assert not [name for name in test if name.startswith("cache_")]
    again = cli("compare", "kept/ref", "kept/test", "--json").report
    assert again["pairs"] == done.report["pairs"]
    assert "precision q8" in cli("compare", "kept/ref", "kept/test").out


def test_a_bug_is_named_in_your_own_command(cli, llama):
    gguf = write_gguf(llama, "bug.gguf", doubled="blk.1.ffn_down.weight")
    script = ["sh", "-c", 'echo own output; exec "$@"', "sh"]
    done = cli("check", llama, "--json", "--", *script, *completion(gguf))
    first = done.report["first_divergence"]
    assert (done.status, first["test"]) == (1, "ffn_out-1")
    assert first["ref"].startswith("model.layers.1.mlp")
    assert "own output" in done.err
    assert "tokenizer" not in done.out


def test_tokenizers_that_disagree_come_first_and_cannot_pass(cli, llama, tmp_path):
    gguf = write_gguf(llama, "bos.gguf", add_bos=True)
    done = cli("check", llama, gguf, "--keep", ".")
    warning, verdict = done.out.splitlines()[:2]
    assert warning.startswith("the tokenizers disagree on the prompt from token 0")
    assert "the port's gives 0 '<s>'" in warning
    assert verdict.startswith("no divergence")
    assert done.status == cli("compare", "ref", "test").status == 2

    (tmp_path / "prompt.txt").write_text("The old keeper")
    script = f"llama-completion -f prompt.txt -n 2 -c 256 --ignore-eos -m {gguf}"
    for ref in llama, write_gguf(llama, "a.gguf"):
        report = cli("check", ref, "--json", "--", "sh", "-c", script).report
        assert report["first_divergence"] is None
        assert "tokenizers disagree" in report["problems"][0]["message"]


def test_a_gguf_is_run_again_with_its_kernels_fused(cli, llama):
    np.save("ids.npy", np.arange(1, 40))
    gguf = write_gguf(llama, "a.gguf")
    done = cli("check", gguf, gguf, "--input", "input_ids=ids.npy", "--keep", ".")
    assert (done.status, "run again with its kernels fused, its output" in done.out) == (0, True)
    assert list(map(len, opened("test").tokens)) == [39, 1, 1]


def test_a_failed_check_leaves_no_earlier_reference(cli, llama):
    gguf = write_gguf(llama, "a.gguf")
    assert cli("check", gguf, gguf, "--keep", ".").status == 0
    assert cli("check", gguf, "--keep", ".", "--", "false").status == 2
    assert not opened("ref")


def test_a_gguf_as_the_reference_is_fed_the_tokens_that_the_port_sampled(cli, llama):
    ref, port = write_gguf(llama, "f32.gguf"), write_gguf(llama, "q8.gguf", quantised=True)
    done = cli("check", ref, "--keep", "kept", "--", *completion(port), "--temp", "9", "-s", "1")
    assert done.status == 0
    assert len(opened("kept/test").tokens) == 3  # without the warm-up
    assert opened("kept/ref").tokens == opened("kept/test").tokens


def test_a_port_that_crashes_cannot_pass(cli, llama):
    crashing = ["sh", "-c", '"$@"; kill -SEGV $$', "sh", *completion(write_gguf(llama, "a.gguf"))]
    done = cli("check", llama, "--", *crashing)
    assert done.status == 2
    assert "the port: the run is incomplete: sh crashed with signal 11" in done.err
    assert "model.layers" in done.out


def test_token_ids_the_cache_and_a_filter(cli, llama):
    np.save("ids.npy", ids := [5, 9, 200, 31, 7])
    options = [
        "--input",
        "input_ids=ids.npy",
        "--generate",
        "1",
        "--cache",
        "--include",
        "cache_k*",
    ]
    assert cli("record", "out", write_gguf(llama, "a.gguf"), *options).status == 0
    dump = opened("out")
    assert list(sum(dump.tokens, ()))[:-1] == ids
    assert {name[:9] for name in dump} == {"cache_k_l"}


@pytest.mark.parametrize("flash", ["on", "off"])
def test_the_caches_are_compared(cli, llama, flash):
    port = [*completion(write_gguf(llama, "a.gguf")), "-fa", flash]
    done = cli("check", llama, "--cache", "--json", "--", *port)
    assert done.status == 0
    pairs = {pair["ref"].split("__")[0]: pair["test"] for pair in done.report["pairs"]}
    assert pairs["cache.1.keys"].startswith("cache_k_l1")
    assert pairs["cache.1.values"].startswith("cache_v_l1")


def test_a_filter_applies_to_the_side_that_it_names(cli, llama):
    done = cli("check", llama, write_gguf(llama, "a.gguf"), "--include", "l_out-*", "--keep", ".")
    assert done.status == 0
    assert {name[:6] for name in opened("test")} == {"l_out-"}
    assert "fusing" not in done.out


@pytest.mark.parametrize(
    "filters",
    [
        "--include model.layers.1.* --include *-1",
        "--include *-2",
        "--include l_out-* --include *.layers.?",
        "--include *norm*",
        "--exclude l_out-*",
        "--exclude ffn_inp-*",
    ],
)
def test_a_correct_port_passes_a_filtered_replay(cli, llama, filters):
    gguf = write_gguf(llama, "a.gguf", quantised=True)
    done = cli("check", llama, gguf, *filters.split())
    assert (done.status, "with the port's own weights" in done.out) == (0, True), done.out


def test_a_bug_is_named_in_the_one_layer_that_is_recorded(cli, llama):
    gguf = write_gguf(llama, "bug.gguf", doubled="blk.1.attn_v.weight", quantised=True)
    done = cli("check", llama, gguf, "--include", "model.layers.1.*", "--include", "*-1")
    assert "1 fault:" in done.out
    assert "blk.1.attn_v.weight is 2 × the reference's" in done.out


def test_a_baseline_that_turns_the_replay_off_says_so(cli, llama):
    gguf = write_gguf(llama, "a.gguf")
    cli("record", "good", gguf, "--generate", "2")
    assert "the baseline is no report" in cli("check", llama, gguf, "--baseline", "good").out


def test_the_report_of_a_check_is_a_baseline_for_the_next(cli, llama, tmp_path):
    good, bad = (
        write_gguf(llama, "a.gguf", quantised=True),
        write_gguf(llama, "b.gguf", doubled="output_norm.weight"),
    )
    (tmp_path / "good.json").write_text(cli("check", llama, good, "--json").out)
    for port, status in (good, 0), (bad, 1):
        done = cli("check", llama, port, "--baseline", "good.json", "--json")
        assert (done.status, bool(done.report["replay"])) == (status, True)


def test_an_image_is_not_dropped_in_silence(cli, llama):
    done = cli("check", llama, write_gguf(llama, "a.gguf"), "--input", "image=cat.png")
    assert (done.status, "on text only" in done.err) == (2, True)


def test_several_sequences_get_a_note(cli, llama):
    gguf = write_gguf(llama, "a.gguf")
    batched = ["llama-batched", "-m", gguf, "-p", "The old", "-n", "12", "-np", "2", "-kvu"]
    assert "several sequences" in cli("record", "out", "--", *batched).err
    assert "several sequences" not in cli("record", "out", "--", *completion(gguf)).err


def test_a_model_that_llama_cpp_refuses(cli, llama, tmp_path):
    gguf = write_gguf(llama, tmp_path / "cut.gguf")
    gguf.write_bytes(gguf.read_bytes()[:-5000])
    done = cli("record", "out", gguf)
    assert done.status == 2
    assert f"llama-completion -m {gguf}" in done.err
    assert "exited with status 1" in done.err
    assert "--llama-cpp DIR" in cli("record", "out", gguf, "--llama-cpp", tmp_path).err


@pytest.mark.parametrize("batch", [48, 24, 20])
def test_perplexity_keeps_half_of_the_rows_and_begins_anew(cli, llama, tmp_path, batch):
    (tmp_path / "text").write_text("The old keeper climbed the stairs and lit the lamp. " * 10)
    port = "llama-perplexity", "-f", "text", "-c", 48, "-b", batch, "--chunks", 2, "-m"
    done = cli("check", llama, "--json", "--", *port, write_gguf(llama, "a.gguf"))
    assert done.status == 0
    assert [token["position"] for token in done.report["tokens"]] == list(range(24, 48))
    assert "only the first was recorded" in done.out
    bug = write_gguf(llama, "bug.gguf", doubled="blk.2.ffn_down.weight")
    first = cli("check", llama, "--json", "--", *port, bug).report["first_divergence"]
    assert (first["test"], first["position"]) == ("ffn_out-2", 24)


def test_several_prompts_in_one_batch_are_refused(cli, llama, tmp_path):
    (tmp_path / "text").write_text("The old keeper climbed the stairs and lit the lamp. " * 10)
    port = "llama-perplexity", "-f", "text", "-c", 48, "-m", write_gguf(llama, "a.gguf")
    done = cli("check", llama, "--", *port)
    assert (done.status, "several sequences at once" in done.err) == (2, True)
