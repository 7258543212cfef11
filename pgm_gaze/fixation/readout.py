"""Unary scores from a readout network on DINOv2's patches, trained by maximum likelihood.

The network is an ensemble of four heads, each of which holds out one fold of the training images.
Their mean is the prediction, and each head's out-of-fold margins are the input of the calibration.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from pgm_gaze._utils.array_types import Ints
from pgm_gaze._utils.progress import track_progress
from pgm_gaze.fixation.targets import TargetFactory
from pgm_gaze.vision.deep import get_device, import_deep
from pgm_gaze.vision.dino import EMBEDDING_SIZE, compute_patch_features
from pgm_gaze.vision.images import ImageLike, Pixels, map_images, read_image
from pgm_gaze.vision.maps import Map, compute_pixel_centres

if TYPE_CHECKING:
    from torch import Tensor

PATCH_COUNT, LAYERS = 1200, (6, 8, 10, 12)
HEAD_COUNT, HIDDEN_SIZE, CHANNEL_COUNT = 4, 64, 32
EPOCH_COUNT, BATCH_SIZE, MIN_STEP_COUNT = 6, 4, 60
LEARNING_RATE, WEIGHT_DECAY, DROPOUT = 1e-3, 0.05, 0.4
# The shape of each layer's weights, with output channels first. The keys are those of model files.
WEIGHT_SHAPES = {
    "mix": (HIDDEN_SIZE, EMBEDDING_SIZE * len(LAYERS)),  # linear projection
    "near": (CHANNEL_COUNT, HIDDEN_SIZE + 3, 3, 3),  # convolution
    "far": (CHANNEL_COUNT, CHANNEL_COUNT, 3, 3),  # dilated residual convolution
    "out": (1, CHANNEL_COUNT, 1, 1),
}


def compute_readout_margins(
    weights: Mapping[str, np.ndarray], image: Pixels, head: int | None = None
) -> Map:
    """Return the log-ratio of the density to a uniform one, at twice the patches' resolution.

    It is the output of `head` or, by default, the mean of all heads.
    """
    torch = import_deep("torch")
    tensors = {name: _convert_to_tensor(values) for name, values in weights.items()}
    with torch.inference_mode():
        heads = range(HEAD_COUNT) if head is None else [head]
        log_density = _run_heads(tensors, heads, image).mean(dim=0)
        return log_density.cpu().numpy() + np.float32(np.log(log_density.numel()))


def fit_readout(
    images: Sequence[ImageLike], build_target: TargetFactory, folds: Ints, seed: int
) -> dict[str, np.ndarray]:
    """Train the heads, streaming the features from the disk cache.

    Parameters
    ----------
    images : sequence of length n_images
    build_target : callable
    folds : ndarray of shape (n_images,)
        Head `folds[i]` is not trained on image `i`.
    seed : int

    Returns
    -------
    dict of str to ndarray
        Each layer's weights and bias, with a leading axis of heads; and the features' `mean` and
        standard deviation `spread`.
    """
    torch, rng = import_deep("torch"), np.random.default_rng(seed)
    image_moments = map_images(_compute_moments, images, "DINOv2 features")
    mean, mean_square = sum((moments / len(images) for moments in image_moments), np.zeros((2, 1)))
    scaling = {"mean": mean, "spread": np.sqrt((mean_square - mean**2).clip(1e-3))}
    parameters = {}
    for name, shape in WEIGHT_SHAPES.items():
        limit = np.prod(shape[1:]) ** -0.5
        parameters[name] = _convert_to_tensor(
            rng.uniform(-limit, limit, (HEAD_COUNT, *shape))
        ).requires_grad_()
        parameters[f"{name}_bias"] = _convert_to_tensor(
            np.zeros((HEAD_COUNT, shape[0]))
        ).requires_grad_()
    tensors = parameters | {name: _convert_to_tensor(values) for name, values in scaling.items()}

    step_count = max(EPOCH_COUNT * len(images) // BATCH_SIZE, MIN_STEP_COUNT)
    epochs = [
        rng.permutation(len(images)) for _ in range(step_count * BATCH_SIZE // len(images) + 1)
    ]
    batches = np.concatenate(epochs)[: step_count * BATCH_SIZE].reshape(step_count, BATCH_SIZE)
    optimizer = torch.optim.AdamW(parameters.values(), LEARNING_RATE, weight_decay=WEIGHT_DECAY)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, LEARNING_RATE, step_count, pct_start=0.1
    )
    for batch in track_progress(batches, "Training the readout"):
        optimizer.zero_grad()
        for index in batch:
            heads = [head for head in range(HEAD_COUNT) if head != folds[index]]
            log_densities = _run_heads(tensors, heads, read_image(images[index]), rng)
            mass = _convert_to_tensor(build_target(index, tuple(log_densities.shape[1:])).mass)
            (-(log_densities * mass).sum() / BATCH_SIZE).backward()
        optimizer.step()
        scheduler.step()
    weights = {name: tensor.detach().cpu().numpy() for name, tensor in parameters.items()}
    return {name: values.astype(np.float16) for name, values in (weights | scaling).items()}


def _compute_moments(image: Pixels) -> Map:
    patches = compute_patch_features(image, PATCH_COUNT, LAYERS).astype(np.float32)
    return np.array([patches.mean(axis=(0, 1)), (patches**2).mean(axis=(0, 1))])


def _convert_to_tensor(values: np.ndarray) -> Tensor:
    return import_deep("torch").tensor(values).float().to(get_device())


def _run_heads(
    tensors: Mapping[str, Tensor],
    heads: Sequence[int],
    image: Pixels,
    rng: np.random.Generator | None = None,
) -> Tensor:
    """Return each head's log-density. With `rng`, dropout is applied to the input channels."""
    torch = import_deep("torch")
    F = torch.nn.functional
    patches = _convert_to_tensor(compute_patch_features(image, PATCH_COUNT, LAYERS))
    inputs = (patches - tensors["mean"]) / tensors["spread"]
    y, x = np.meshgrid(*map(compute_pixel_centres, inputs.shape[:2]), indexing="ij")
    positions = _convert_to_tensor(2 * np.array([y, y**2, x**2]))  # to learn the centre bias

    def apply_convolution(name: str, head: int, values: Tensor, padding: int) -> Tensor:
        padded = F.pad(values, (padding,) * 4, mode="replicate")
        weight, bias = tensors[name][head], tensors[f"{name}_bias"][head]
        return F.conv2d(padded, weight, bias, dilation=padding or 1)

    def run_head(head: int) -> Tensor:
        projection = tensors["mix"][head]
        if rng:
            mask = rng.random(projection.shape[1]) > DROPOUT
            projection = projection * _convert_to_tensor(mask / (1 - DROPOUT))
        hidden = F.gelu(F.linear(inputs, projection, tensors["mix_bias"][head])).permute(2, 0, 1)
        values = F.gelu(apply_convolution("near", head, torch.cat([hidden, positions])[None], 1))
        values = values + F.gelu(apply_convolution("far", head, values, 2))
        scores = apply_convolution("out", head, values, 0)
        scores = F.interpolate(scores, scale_factor=2, mode="bicubic")[0, 0]
        return scores - scores.logsumexp(dim=(0, 1))

    return torch.stack(list(map(run_head, heads)))
