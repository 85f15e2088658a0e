"""What an ONNX graph is fed: the user's arrays, and what follows from the token ids."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensortui.core.dtypes import Array, DType
from tensortui.core.errors import UsageError
from tensortui.recording.runners.request import Request, Tokens

_PAST, _PRESENT = "past_key_values", "present"  # as Optimum and transformers name the cache
_IDS = ("input_ids", "decoder_input_ids")


def first_feed(
    label: str, inputs: Sequence[Any], request: Request
) -> tuple[dict[str, Array], list[str]]:
    """The arrays by name, and a note on those that were not given."""
    declared = {each.name: each for each in inputs}
    given = dict(request.arrays)
    if request.fed and "input_ids" in declared:
        given.setdefault("input_ids", np.array([request.fed[0]]))
    if len(declared) == len(given) == 1:  # under the other side's name for it
        given = dict(zip(declared, given.values(), strict=True))
    feed = {name: _fitted(given[name], declared[name]) for name in declared if name in given}
    usual = {}
    for name in declared:
        if name not in feed and (array := _usual(declared[name], feed)) is not None:
            usual[name] = _fitted(array, declared[name])
    if missing := [each for each in inputs if each.name not in feed and each.name not in usual]:
        needed = ", ".join(f"{each.name} ({_described(each)})" for each in missing)
        raise UsageError(f"{label} needs {needed}. Give each as --input {missing[0].name}=FILE")
    named = [name for name in usual if not name.startswith(_PAST)]
    note = f"{', '.join(named)}: not given, so taken as for one sequence without padding"
    return feed | usual, [note] if named else []


def next_feed(
    feed: Mapping[str, Array], results: Mapping[str, Array], forced: Tokens | None
) -> dict[str, Array] | None:
    """For the next decode step. None unless the graph is a decoder that hands its cache on."""
    pasts = {name: name.replace(_PAST, _PRESENT) for name in feed if name.startswith(_PAST)}
    if not pasts or not token_ids(feed) or {"logits", *pasts.values()} - results.keys():
        return None
    ids = np.array([forced or [results["logits"][0, -1].argmax()]])
    new = {"input_ids": ids, "use_cache_branch": np.array([True])}
    new |= {past: results[present] for past, present in pasts.items()}
    new["token_type_ids"] = np.zeros_like(ids)
    if "attention_mask" in feed:
        new["attention_mask"] = np.hstack([feed["attention_mask"], np.ones_like(ids)])
    if "position_ids" in feed:
        new["position_ids"] = feed["position_ids"][:, -1:] + 1 + np.arange(ids.size)
    return {name: np.array(new.get(name, old), old.dtype) for name, old in feed.items()}


def token_ids(feed: Mapping[str, Array]) -> tuple[Tokens, ...]:
    """An encoder's and a decoder's, as far as the graph has them. A batch of several has none."""
    arrays = [feed[name] for name in _IDS if name in feed]
    if any(not array.ndim or array.size != array.shape[-1] for array in arrays):
        return ()
    return tuple(tuple(map(int, array.flat)) for array in arrays)


def _usual(declared: Any, feed: Mapping[str, Array]) -> Array | None:
    if (ids := feed.get("input_ids")) is None:
        return None
    if declared.name.startswith(_PAST):  # empty: the first open axis is the batch's
        extents = [dim.dim_value for dim in declared.type.tensor_type.shape.dim]
        return np.zeros([len(ids), *extents[1:]], np.float32) if 0 in extents[1:] else None
    usual: dict[str, Array] = {
        "attention_mask": np.ones_like(ids),
        "token_type_ids": np.zeros_like(ids),
        "position_ids": np.zeros_like(ids) + np.arange(ids.shape[-1]),
        "use_cache_branch": np.array([False]),
    }
    return usual.get(declared.name)


def _fitted(array: Array, declared: Any) -> Array:
    """In the graph's type, and with a batch axis if only that is missing."""
    tensor, dtype = declared.type.tensor_type, _dtype(declared)
    extents = [dim.dim_value for dim in tensor.shape.dim]
    shaped = array[None] if array.ndim + 1 == len(extents) else array
    fits = not tensor.HasField("shape") or (
        shaped.ndim == len(extents)
        and all(wanted <= 0 or wanted == n for wanted, n in zip(extents, shaped.shape, strict=True))
    )
    with np.errstate(invalid="ignore", over="ignore"):
        cast = np.array(shaped, dtype, order="C")
    if not fits or (dtype.kind in "iub" and not np.array_equal(cast, shaped)):
        given = f"{array.dtype} {list(array.shape)}"
        raise UsageError(f"input {declared.name} must be {_described(declared)}, not {given}")
    return cast


def _dtype(declared: Any) -> DType:
    from onnx.helper import tensor_dtype_to_np_dtype

    if not declared.type.HasField("tensor_type"):
        raise UsageError(f"input {declared.name} is no tensor, so it cannot be given")
    dtype: DType = tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
    return dtype


def _described(declared: Any) -> str:
    dims = declared.type.tensor_type.shape.dim
    extents = ", ".join(dim.dim_param or str(dim.dim_value or "?") for dim in dims)
    return f"{_dtype(declared)} [{extents}]"
