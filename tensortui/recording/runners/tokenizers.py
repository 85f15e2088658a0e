"""Whether the port cut the prompt into the tokens that the reference would."""

from collections.abc import Callable, Sequence
from typing import Any

from tensortui.recording.runners.request import Prompt, Tokens

_SHOWN = 3  # tokens of each side


def disagreement(tokenizer: Any, prompt: Prompt) -> str | None:
    expected = tokenizer(
        prompt.text,
        add_special_tokens=prompt.adds_special,
        split_special_tokens=not prompt.parses_special,
    )["input_ids"]
    # A chat template's BOS is taken from the text by llama.cpp, and added by its tokenizer.
    is_chat = any(token in prompt.text for token in tokenizer.all_special_tokens)
    if is_chat and prompt.ids == (tokenizer.bos_token_id, *expected):
        return None
    return disagreement_of_ids(expected, prompt.ids, lambda n: f"{n} {tokenizer.decode([n])!r}")


def prompt_among(words: Sequence[str], tokenizer: Any, ids: Tokens) -> Prompt | None:
    """Of a program with a tokenizer of its own: the argument that the ids spell."""
    text = tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    return next((Prompt(word, ids) for word in words if word.split() == text.split()), None)


def disagreement_of_ids(
    expected: Sequence[int], ids: Tokens, spelled: Callable[[int], str] = str
) -> str | None:
    if tuple(expected) == ids:
        return None
    pairs = enumerate(zip(expected, ids, strict=False))
    at = next((at for at, (one, other) in pairs if one != other), min(len(expected), len(ids)))
    ours, theirs = (", ".join(map(spelled, each[at : at + _SHOWN])) for each in (expected, ids))
    return (
        f"the tokenizers disagree on the prompt from token {at}: the reference's gives "
        f"{ours or 'no more'}; the port's gives {theirs or 'no more'}. Both were fed the port's"
    )
