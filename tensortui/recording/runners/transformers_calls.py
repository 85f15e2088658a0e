"""The calls of a transformers model: one for the input, then one for each decode step."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from tensortui.core.dtypes import Array
from tensortui.core.errors import UsageError
from tensortui.recording.runners.request import Request, Tokens

_CACHES = ("cache", "past_key_values", "cache_params", "state")  # by model and version
_BATCHED_RANKS = {"pixel_values": 4, "input_features": 3, "inputs_embeds": 3}  # else 2


class Calls:
    def __init__(self, model: Any, arrays: Mapping[str, Array], request: Request) -> None:
        self.model = model
        self.accepted = inspect.signature(model.forward).parameters
        self.has_encoder = model.config.is_encoder_decoder and "decoder_input_ids" in self.accepted
        self.ids_key = "decoder_input_ids" if self.has_encoder else "input_ids"
        self.cache_key = next((key for key in _CACHES if key in self.accepted), "past_key_values")
        self.first = {
            name: self._tensor(name, array)
            for name, array in arrays.items()
            if name in self.accepted
        }
        # The ids that are left are those of the decoder's first call, or of later calls.
        self.forced = list(request.fed[1:] if "input_ids" in self.first else request.fed)
        if self.has_encoder:
            start = self.forced.pop(0) if self.forced else (self._start_token(),)
            if self.ids_key not in self.first:
                batch = len(next(iter(self.first.values())))
                self.first[self.ids_key] = self._tensor(self.ids_key, np.array([start] * batch))
        self.is_single = all(len(value) == 1 for value in self.first.values() if value.ndim)
        self.more = len(self.forced) if request.fed else request.generate * self.is_single
        if "use_cache" in self.accepted and model.can_generate():
            self.first["use_cache"] = True

    def run(self) -> tuple[Tokens, ...]:
        inputs = self.first
        fed = [inputs[key] for key in ("input_ids", "decoder_input_ids") if key in inputs]
        output = self.model(**inputs)
        for step in range(self.more):
            held = next((output[key] for key in _CACHES if key in output), None)
            cache = {} if held is None else {self.cache_key: held}
            if self.forced:
                ids = self._tensor(self.ids_key, np.array([self.forced[step]]))
            elif cache and "logits" in output:
                ids = output["logits"][:, -1:].argmax(-1)
            else:
                break
            inputs = self._following(inputs, output, ids) | cache if cache else {self.ids_key: ids}
            fed.append(ids)
            output = self.model(**inputs)
        return tuple(tuple(ids[0].tolist()) for ids in fed) if self.is_single else ()

    def _following(self, inputs: dict[str, Any], output: Any, ids: Any) -> dict[str, Any]:
        following = {self.ids_key: ids, "use_cache": True}
        mask = inputs.get("attention_mask")
        if self.has_encoder:
            following["encoder_outputs"] = (output["encoder_last_hidden_state"],)
        elif mask is not None:
            mask = torch.cat([mask, torch.ones_like(ids)], -1)
        if "position_ids" in inputs:
            ahead = torch.ones_like(ids).cumsum(-1)
            following["position_ids"] = inputs["position_ids"][..., -1:] + ahead
        return following if mask is None else {**following, "attention_mask": mask}

    def _start_token(self) -> int:
        for config in self.model.config, getattr(self.model, "generation_config", None):
            if (token := getattr(config, "decoder_start_token_id", None)) is not None:
                return int(token)
        raise UsageError("the model names no first token; give --input decoder_input_ids=FILE.npy")

    def _tensor(self, name: str, array: Array) -> Any:
        is_ids = name.endswith("input_ids")
        if array.ndim + 1 == _BATCHED_RANKS.get(name, 2):
            array = array[None]
        if is_ids:
            self._check_ids(name, array)
        if is_ids or array.dtype.kind in "iub":
            return torch.from_numpy(array.astype(np.int64)).to(self.model.device)
        return torch.from_numpy(array.astype(np.float32)).to(self.model.device, self.model.dtype)

    def _check_ids(self, name: str, ids: Array) -> None:
        if not ids.size or not np.array_equal(ids, np.trunc(ids)):
            raise UsageError(f"{name} must be token ids: whole numbers, and at least one")
        size = getattr(self.model.config.get_text_config(), "vocab_size", 0)
        outside = ids[(ids < 0) | (ids >= (size or np.inf))]
        if len(outside):
            raise UsageError(
                f"token {int(outside[0])} is not among the {size:,} of {self.model.name_or_path}. "
                "Are both sides the same model?"
            )
