"""Where two runs stop being fed the same tokens: by their ids, or else by their embeddings."""

import re
from math import prod

import numpy as np

from tensortui.core.boxes import whole
from tensortui.core.dtypes import Array, Floats, widen
from tensortui.core.tensor import Tensor
from tensortui.run.logits import named_logits

_EMBEDDING = re.compile(r"emb|wte|tok", re.IGNORECASE)
_POSITIONAL = re.compile(r"rotary|rope|pos(?!t)|wpe|freq|mask|\bcos|\bsin", re.IGNORECASE)
_CHANNELS = 512  # that are read of each embedding
_FEWEST = 8  # channels: with fewer, unrelated tokens look alike by chance
# 4-bit noise moves a normalised embedding by 0.1, and " the" is 0.4 from " The".
_UNRELATED = 0.25
_ABOVE_NOISE = 3


def may_show_tokens(name: str, row: tuple[int, ...]) -> bool:
    return bool(row) and row[-1] >= _FEWEST and not _POSITIONAL.search(name)


def named_embedding(name: str) -> bool:
    return bool(_EMBEDDING.search(name))


def may_be_embedding(name: str) -> bool:
    """A name with a number is part of a layer, where a fault too makes rows unrelated."""
    return named_embedding(name) or not (named_logits(name) or any(map(str.isdigit, name)))


def directions(tensor: Tensor, axis: int) -> Floats:
    """By token and sequence. Blind to scale, since a missing scale is a fault and no fork."""
    box = (*whole(tensor.shape)[:-1], range(min(tensor.shape[-1], _CHANNELS)))
    values = np.moveaxis(widen(tensor.read(box).filled()), axis, 0)
    values = values.reshape(len(values), prod(values.shape[1:-1]), values.shape[-1])
    with np.errstate(all="ignore"):
        return np.asarray(values / np.linalg.norm(values, axis=-1, keepdims=True))


def _unlike(ref: Array, test: Array) -> Array:
    """By token and sequence. NaN and zeros are faults, and not other tokens."""
    ref, test = ref[: len(test)], test[: len(ref)]
    if ref.ndim == 1:
        return np.asarray(ref != test)[:, None]
    apart = np.nan_to_num(np.linalg.norm(ref - test, axis=-1))
    before = np.maximum.accumulate(np.append(0, apart.max(1, initial=0)))[:-1]
    return np.asarray((apart > _UNRELATED) & (apart > _ABOVE_NOISE * before[:, None]))


def first_unlike(ref: Array, test: Array) -> int | None:
    """The first position with different tokens, in two lists of ids or of `directions`."""
    unlike = _unlike(ref, test).any(1)
    return int(unlike.argmax()) if unlike.any() else None


def unlike_sequences(ref: Array, test: Array, position: int) -> tuple[int, ...]:
    return tuple(np.flatnonzero(_unlike(ref, test)[position]).tolist())


def common_start(ref: Array, test: Array) -> int:
    """How many tokens both begin with."""
    fork = first_unlike(ref, test)
    return min(len(ref), len(test)) if fork is None else fork
