"""Tokens are shown as text, and that text stays text."""

import json

import pytest

import tensortui
from tensortui.cli.main import main
from tensortui.core.errors import UsageError
from tensortui.formats.vocabulary import read_vocabulary
from tests.steps.test_generation import saved, tied
from tests.steps.toy_lm import VOCABULARY, one_pass, run


def tokenizer(folder, vocab, added=()):
    path = folder / "tokenizer.json"
    content = {"model": {"vocab": vocab}, "added_tokens": list(added)}
    path.write_text(json.dumps(content, ensure_ascii=False), "utf-8-sig")
    return str(path)


def test_the_spellings_of_tokenizers(tmp_path):
    added = [{"id": 4, "content": "<|end|>"}]
    byte_level = tokenizer(tmp_path, {"Ġhe": 0, "Ċ": 1, "Ã©": 2, "Ã": 3}, added)
    assert list(read_vocabulary(byte_level).values()) == [" he", "\n", "é", "\udcc3", "<|end|>"]
    tokenizer(tmp_path, [["▁the", -1.0], ["<0x0A>", -2.0], ["é", -3.0]])
    assert list(read_vocabulary(str(tmp_path)).values()) == [" the", "\n", "é"]


def test_a_gguf(tmp_path):
    writer = pytest.importorskip("gguf").GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_token_list(["a", "Ġb"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert dict(read_vocabulary(str(tmp_path / "model.gguf"))) == {0: "a", 1: " b"}


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"model": {"vocab": {}}}', b"GGUF\x03"])
def test_a_file_that_is_no_tokenizer(tmp_path, content):
    (tmp_path / "tokenizer.json").write_bytes(content)
    with pytest.raises(UsageError, match=r"tokenizer\.json: "):
        tensortui.compare(one_pass(), run(), tokenizer=tmp_path)


def test_text_stays_text(tmp_path, capsys):
    ref = saved(tmp_path / "ref", tied(one_pass(), "lm_head", 11, 1))
    test = saved(tmp_path / "test", tied(run(), "lm_head__7", 0, -1))
    tokenizer(tmp_path / "test", {f"\x1b[31m[b]```{n}\n": n for n in range(VOCABULARY)})
    for form in ["--all"], ["--markdown"]:
        assert main(["compare", ref, test, *form]) == 1
        out = capsys.readouterr().out
        assert r'"\x1b[31m[b]```0\n" → "\x1b[31m[b]```1\n"' in out and "\x1b" not in out
