"""VGG-16 (Simonyan and Zisserman, 2015) up to the layer fc6. It requires the extra `deep`."""

from functools import cache
from typing import Any

from pgm_gaze.vision.deep import (
    REVISIONS,
    build_input_batch,
    get_device,
    import_deep,
    translate_download_errors,
)
from pgm_gaze.vision.images import Pixels
from pgm_gaze.vision.maps import Map

MODEL = "timm/vgg16.tv_in1k"
STRIDE = 16  # of the last convolution, in input pixels
STAGES = (0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)  # the layers between poolings


def compute_last_convolution(image: Pixels) -> Map:
    """Compute the activations of conv5_3.

    Parameters
    ----------
    image : ndarray of shape (height, width, 3)

    Returns
    -------
    ndarray of shape (height // 16, width // 16, 512)
    """
    weights, values, F = (
        _load_weights(),
        build_input_batch(image),
        import_deep("torch").nn.functional,
    )
    for stage in STAGES:
        for name in (f"features.{layer}" for layer in stage):
            values = F.conv2d(values, weights[f"{name}.weight"], weights[f"{name}.bias"], padding=1)
            values.relu_()
        values = values if stage is STAGES[-1] else F.max_pool2d(values, 2)
    return values[0].permute(1, 2, 0).cpu().numpy()


def compute_fc6(activations: Map) -> Map:
    """Pool activations to 7 by 7, and apply the first fully connected layer.

    Parameters
    ----------
    activations : ndarray of shape (n_images, n_rows, n_columns, 512)
        Results of `compute_last_convolution`.

    Returns
    -------
    ndarray of shape (n_images, 4096)
    """
    torch, weights = import_deep("torch"), _load_weights()
    values = torch.from_numpy(activations).to(get_device()).permute(0, 3, 1, 2)
    pooled = torch.nn.functional.adaptive_max_pool2d(values, 7).flatten(1)
    result = pooled @ weights["pre_logits.fc1.weight"].flatten(1).T + weights["pre_logits.fc1.bias"]
    return result.relu_().cpu().numpy()


@cache
def _load_weights() -> dict[str, Any]:
    with translate_download_errors(MODEL):
        path = import_deep("huggingface_hub").hf_hub_download(
            MODEL, "model.safetensors", revision=REVISIONS[MODEL]
        )
    return import_deep("safetensors.torch").load_file(path, str(get_device()))
