from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pgm_gaze as pg
from pgm_gaze.vision import cache, decoding, images
from pgm_gaze.vision.judd import NAMES, compute_judd_features

pytestmark = pytest.mark.usefixtures("working_directory")
GREY = np.arange(0, 240, 10, dtype=np.uint8).reshape(4, 6)


@pytest.mark.parametrize(
    "stored",
    [GREY, GREY.astype(np.uint16) * 257, np.dstack([GREY, GREY * 0 + 255]), np.dstack([GREY] * 3)],
)
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_bit_depths_and_channel_counts_decode_to_rgb(stored, suffix):
    Image.fromarray(stored).save(f"größe 图{suffix}")
    for image in stored, f"größe 图{suffix}":
        assert np.array_equal(pg.read_image(image), np.dstack([GREY] * 3))


def test_alpha_is_composited_over_white():
    assert pg.read_image(np.uint8([[[9, 9, 9, 0], [0, 0, 0, 128]]]))[0, :, 0].tolist() == [255, 127]


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_exif_orientation_applies_to_pixels_and_size(suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    quality = {"quality": 100} if suffix == ".jpg" else {}
    Image.fromarray(GREY).save(f"a{suffix}", exif=exif, **quality)
    assert np.allclose(pg.read_image(f"a{suffix}")[..., 0], np.rot90(GREY, -1), atol=2)
    assert images.read_image_size(f"a{suffix}") == (4, 6)


def test_invalid_images_raise_error_with_cause(monkeypatch):
    Image.fromarray(pg.sample_gaze(1).images[0]).save("a.jpg")
    Path("truncated.jpg").write_bytes(Path("a.jpg").read_bytes()[:2000])
    with pytest.raises(pg.InputError, match=r"truncated\.jpg: it is damaged"):
        pg.read_image("truncated.jpg")
    with pytest.raises(pg.InputError, match="from 0 to 1"):
        pg.read_image(np.full((2, 2), 7.0))
    monkeypatch.setattr(decoding, "MAX_PIXELS", 100)
    with pytest.raises(pg.InputError, match="limit"):
        pg.read_image("a.jpg")


def test_cache_is_keyed_by_content_and_recomputes_corrupt_entries():
    calls = []

    def double_with_cache(values):
        return cache.load_or_compute(
            cache.get_cache_path("test", values), lambda: calls.append(1) or values * 2.0
        )

    assert (
        np.array_equal(double_with_cache(GREY), double_with_cache(GREY.copy())) and len(calls) == 1
    )
    assert double_with_cache(GREY.reshape(6, 4)).shape == (6, 4)
    cache.get_cache_path("test", GREY).write_bytes(b"corrupt")
    assert np.array_equal(double_with_cache(GREY), GREY * 2.0) and len(calls) == 3


def test_judd_features_peak_at_salient_patch():
    image = np.full((300, 400, 3), (70, 110, 70), np.uint8)
    image[50:80, 280:320] = 230, 20, 20
    features = dict(zip(NAMES, compute_judd_features(image), strict=True))
    assert len(features) == 31 and not features["face"].any()
    for name in "itti colour", "itti orientation", "surprisal red", "torralba", "energy 2 0":
        row, column = np.unravel_index(features[name].argmax(), (200, 200))
        assert 25 <= row <= 60 and 130 <= column <= 170, name


def test_face_feature_predicts_fixations_on_osie(real_data):
    from pgm_gaze.fixation.metrics import nss

    data = pg.read_gaze(real_data / "osie")[:20]
    faces = [compute_judd_features(pg.read_image(image))[-1] for image in data.images]
    scores = [nss(f, data.points(i)[:, :2] * 200) for i, f in enumerate(faces) if f.max() > 0.3]
    assert len(scores) >= 3 and np.mean(scores) > 1
