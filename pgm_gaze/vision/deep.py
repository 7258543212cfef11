"""Utilities for the pretrained networks. PyTorch is imported only when a network is used."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from pgm_gaze.exceptions import InputError, import_extra

if TYPE_CHECKING:
    import torch

IMAGENET_MEAN, IMAGENET_STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)
# Commits on the Hugging Face hub. Saved models and cached features depend on these exact weights.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}


def import_deep(module: str) -> ModuleType:
    """Import a module of the extra `deep`.

    Parameters
    ----------
    module : str

    Returns
    -------
    module

    Raises
    ------
    InputError
        If it is not installed. The message has the command that installs it.
    """
    return import_extra(module, "deep")


@cache
def get_device() -> torch.device:
    """Select the device for the networks.

    Returns
    -------
    torch.device
        The one that `PGM_GAZE_DEVICE` names, or else the available accelerator, or else the CPU.
    """
    torch = import_deep("torch")
    accelerator = torch.accelerator.current_accelerator(check_available=True)
    name = os.environ.get("PGM_GAZE_DEVICE") or accelerator or "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise InputError(
            f"PyTorch cannot use the device '{name}' (see PGM_GAZE_DEVICE): {error}"
        ) from None


def build_input_batch(image: np.ndarray) -> torch.Tensor:
    """Normalise an RGB image by ImageNet's statistics, as a tensor (1, 3, height, width)."""
    values = (image[None] / np.float32(255) - IMAGENET_MEAN) / IMAGENET_STD
    return import_deep("torch").from_numpy(values).permute(0, 3, 1, 2).to(get_device())


@contextmanager
def translate_download_errors(model: str) -> Iterator[None]:
    """Convert an OSError in the block into an InputError that names `model`."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"cannot load {model} from the Hugging Face hub, which the first use requires: "
            f"{str(error).splitlines()[0]}"
        ) from None
