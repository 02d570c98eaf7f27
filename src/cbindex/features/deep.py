"""Neural signatures, through the `deep` extra."""

from functools import cache
from typing import Any

import numpy as np

from cbindex import forking
from cbindex.arrays import Array
from cbindex.errors import InputError
from cbindex.extras import require
from cbindex.features.pixels import checked, resized

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32) * 255
_IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32) * 255
_loading = forking.Lock()


def dinov2(image: Array, *, model: str = "facebook/dinov2-small", side: int = 224) -> Array:
    """The class token of DINOv2 (Oquab et al. 2023) for an RGB uint8 array: unit length, float32.

    `model` is a name on the Hugging Face hub or a folder. The whole picture is shown to it, uncropped and in its own
    proportions, with about `side` squared pixels.
    """
    height, width = checked(image).shape[:2]
    torch = require("torch", "deep")
    with _loading:
        network = _network(model)
    patch = network.config.patch_size
    stretch = np.clip(np.sqrt(width / height), 0.25, 4)
    width, height = (max(1, round(side * factor / patch)) * patch for factor in (stretch, 1 / stretch))
    pixels = (resized(image, width, height) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION
    with torch.inference_mode():
        token = network(pixel_values=torch.from_numpy(pixels).permute(2, 0, 1)[None]).pooler_output[0].numpy()
    return np.asarray(token / np.linalg.norm(token), dtype=np.float32)


@cache
def _network(model: str) -> Any:
    transformers = require("transformers", "deep")
    try:
        return transformers.AutoModel.from_pretrained(model, use_safetensors=True, trust_remote_code=False).eval()
    except (OSError, ValueError) as error:
        raise InputError(
            f"cannot load the model {model!r}: give a hub name, or a folder with config.json and "
            f"model.safetensors ({error})"
        ) from error
