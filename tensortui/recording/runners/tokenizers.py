"""Whether the port cut the prompt into the tokens that the reference would."""

from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any

from tensortui.recording.runners.request import Tokens

_SHOWN = 3  # tokens of each side


def disagreement(tokenizer: Any, prompt: str | None, calls: Sequence[Tokens]) -> str | None:
    """Where the prompt is unknown or within a chat template, it is what the port's ids spell."""
    fed = list(prompt_of(calls))
    text = tokenizer.decode(fed, clean_up_tokenization_spaces=False)
    plain = tokenizer.decode(fed, skip_special_tokens=True, clean_up_tokenization_spaces=False)
    if prompt is None or (prompt in text and plain.strip() != prompt.strip()):
        if tokenizer(plain)["input_ids"] == fed:
            return None
        expected = tokenizer(text, add_special_tokens=False)["input_ids"]
    else:
        expected = tokenizer(prompt)["input_ids"]
    return disagreement_of_ids(expected, calls, lambda n: f"{n} {tokenizer.decode([n])!r}")


def prompt_of(calls: Sequence[Tokens]) -> Tokens:
    """A long prompt comes in chunks, and decode steps have one token each."""
    return sum(takewhile(lambda ids: len(ids) > 1, calls), ()) or calls[0]


def disagreement_of_ids(
    expected: Sequence[int], calls: Sequence[Tokens], spelled: Callable[[int], str] = str
) -> str | None:
    # The last chunk of a prompt may look like a decode step.
    fed = sum(calls, ())[: max(len(expected), len(prompt_of(calls)))]
    if tuple(expected) == fed:
        return None
    pairs = enumerate(zip(expected, fed, strict=False))
    at = next((at for at, (one, other) in pairs if one != other), min(len(expected), len(fed)))
    ours, theirs = (", ".join(map(spelled, ids[at : at + _SHOWN])) for ids in (expected, fed))
    return (
        f"the tokenizers disagree on the prompt from token {at}: the reference's gives "
        f"{ours or 'no more'}; the port's gives {theirs or 'no more'}. Both were fed the port's"
    )
