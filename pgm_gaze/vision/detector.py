"""Object detection and segmentation with Hugging Face models. It requires the extra `deep`."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from pgm_gaze.exceptions import InputError
from pgm_gaze.vision.cache import get_cache_path, load_or_compute
from pgm_gaze.vision.deep import REVISIONS, get_device, import_deep, translate_download_errors
from pgm_gaze.vision.images import ImageLike, read_image
from pgm_gaze.vision.regions import Annotation, Layout, encode_run_lengths

TASKS = {"ObjectDetection": "object-detection", "Segmentation": "image-segmentation"}
MIN_CONFIDENCE = 0.7
MAX_SIDE = 1333  # DETR's largest input; a higher resolution would only enlarge the masks


def detect_objects(image: ImageLike, model: str) -> Layout:
    """Detect or segment the objects in an image. Results are cached on disk.

    Parameters
    ----------
    image : path-like, Crop or ndarray
    model : str
        The name of a detector or segmenter on the Hugging Face hub, or a directory with one.

    Returns
    -------
    Layout
        In pixels of the image after it is reduced to at most `MAX_SIDE` on each side.
    """
    resized = Image.fromarray(read_image(image))
    resized.thumbnail((MAX_SIDE, MAX_SIDE))

    def run_pipeline() -> np.ndarray:
        detections = _load_pipeline(model)(resized, threshold=MIN_CONFIDENCE)
        return _encode_json(list(map(_convert_detection, detections)))

    # Retraining a model in a directory must invalidate its cache entries.
    version = sorted(file.stat().st_mtime_ns for file in Path(model).glob("*"))
    path = get_cache_path("objects-1", np.asarray(resized), _encode_json([model, version]))
    return Layout(*resized.size, json.loads(load_or_compute(path, run_pipeline).tobytes()))


def _encode_json(content: object) -> np.ndarray:
    return np.frombuffer(json.dumps(content).encode(), np.uint8)


def _convert_detection(detection: dict[str, Any]) -> Annotation:
    category = detection["label"].strip()
    if "mask" in detection:
        mask = np.asarray(detection["mask"]) > 0
        return {"category": category, "segmentation": encode_run_lengths(mask)}
    left, top, right, bottom = (detection["box"][key] for key in ("xmin", "ymin", "xmax", "ymax"))
    return {"category": category, "bbox": [left, top, right - left, bottom - top]}


@cache
def _load_pipeline(model: str) -> Callable[..., list[dict[str, Any]]]:
    transformers = import_deep("transformers")
    import_deep("timm")  # DETR's backbone
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    options = {"revision": REVISIONS.get(model, "main"), "trust_remote_code": False}
    try:
        with translate_download_errors(model):
            config = transformers.AutoConfig.from_pretrained(model, **options)
            architecture = "".join(config.architectures or [])
            task = next((t for suffix, t in TASKS.items() if architecture.endswith(suffix)), None)
            if task is None or "ZeroShot" in architecture:
                raise InputError(f"{model} is neither a detector nor a segmenter ({architecture})")
            return transformers.pipeline(task, model, device=get_device(), **options)
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"cannot load {model}: {str(error).splitlines()[0]}") from None
