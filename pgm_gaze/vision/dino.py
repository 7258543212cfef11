"""Patch features of DINOv2 (Oquab et al., 2023). They require the extra `deep`."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pgm_gaze.vision.cache import get_cache_path, load_or_compute
from pgm_gaze.vision.deep import (
    REVISIONS,
    build_input_batch,
    get_device,
    import_deep,
    translate_download_errors,
)
from pgm_gaze.vision.images import Pixels

MODEL = "facebook/dinov2-small"
PATCH_SIZE, EMBEDDING_SIZE = 14, 384
MAX_ASPECT_RATIO = 6


def compute_patch_features(
    image: Pixels, patch_count: int, layers: Sequence[int]
) -> NDArray[np.float16]:
    """Compute the hidden states of the patch tokens. Results are cached on disk.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
    patch_count : int
        The image is resized to about this many patches, keeping its aspect ratio up to
        `MAX_ASPECT_RATIO`.
    layers : sequence of int
        Transformer blocks, from 1 to 12.

    Returns
    -------
    ndarray of shape (n_rows, n_columns, 384 * len(layers))
        The layer-normalised state after each of `layers`.
    """
    aspect = np.clip(image.shape[1] / image.shape[0], 1 / MAX_ASPECT_RATIO, MAX_ASPECT_RATIO)
    rows, columns = round((patch_count / aspect) ** 0.5), round((patch_count * aspect) ** 0.5)
    size = columns * PATCH_SIZE, rows * PATCH_SIZE
    resized = np.asarray(Image.fromarray(image).resize(size, Image.Resampling.BICUBIC))

    def run_network() -> NDArray[np.float16]:
        torch = import_deep("torch")
        with torch.inference_mode():
            output = _load_network()(build_input_batch(resized), output_hidden_states=True)
            patches = torch.stack([output.hidden_states[layer][0, 1:] for layer in layers], dim=1)
            patches = torch.nn.functional.layer_norm(patches, (EMBEDDING_SIZE,))
            return patches.reshape(rows, columns, -1).half().cpu().numpy()

    return load_or_compute(get_cache_path("dinov2-small-1", resized, np.array(layers)), run_network)


def compute_final_tokens(image: Pixels) -> NDArray[np.float32]:
    """Compute the output tokens of the last layer.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)
        Both sides are multiples of `PATCH_SIZE`.

    Returns
    -------
    ndarray of shape (1 + n_patches, 384)
        The class token, then the patch tokens in row-major order.
    """
    with import_deep("torch").inference_mode():
        return _load_network()(build_input_batch(image)).last_hidden_state[0].cpu().numpy()


@cache
def _load_network() -> Callable[..., Any]:
    transformers = import_deep("transformers")
    transformers.logging.disable_progress_bar()
    with translate_download_errors(MODEL):
        network = transformers.Dinov2Model.from_pretrained(MODEL, revision=REVISIONS[MODEL])
    return network.eval().to(get_device())
