"""An image or a sound, as the model's own preprocessor turns it into arrays."""

import wave
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tensortui.core.dtypes import Array
from tensortui.core.errors import ReadError


def processed(model: str, media: Mapping[str, Path], options: dict[str, Any]) -> dict[str, Array]:
    import transformers

    arrays: dict[str, Any] = {}
    if "image" in media:
        from PIL import Image

        processor = transformers.AutoImageProcessor.from_pretrained(model, **options)
        with Image.open(media["image"]) as image:
            arrays |= processor(image.convert("RGB"), return_tensors="pt")
    if "audio" in media:
        extractor = transformers.AutoFeatureExtractor.from_pretrained(model, **options)
        rate = extractor.sampling_rate
        arrays |= extractor(_samples(media["audio"], rate), sampling_rate=rate, return_tensors="pt")
    return {name: np.asarray(values) for name, values in arrays.items()}


def _samples(path: Path, rate: int) -> Array:
    """Never resampled: the port would do that in its own way, and so be fed other values."""
    wanted = f"must be a WAV file of 16 bits at {rate:,} Hz"
    try:
        with wave.open(str(path)) as sound:
            if (sound.getsampwidth(), sound.getframerate()) != (2, rate):
                raise ReadError(str(path), wanted)
            frames = np.frombuffer(sound.readframes(sound.getnframes()), "<i2")
            return np.asarray(frames.reshape(-1, sound.getnchannels()).mean(1) / 2**15, np.float32)
    except (wave.Error, EOFError):
        raise ReadError(str(path), wanted) from None
