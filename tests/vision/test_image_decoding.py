"""Image files and other tools' maps, as cameras and programs write them."""

import shutil
import struct
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import run_command, run_failing_command, run_json
from PIL import Image, ImageCms

import pgm_gaze as pg
from pgm_gaze.vision.image_files import list_image_files, match_images

pytestmark = pytest.mark.usefixtures("working_directory")
LEVELS = np.array([[0, 51, 102], [153, 204, 255]], np.uint8)


def write_grey_tiff(path, content, shape, bits, photometric=1, sample_format=1):
    tags = {256: shape[1], 257: shape[0], 258: bits, 259: 1, 262: photometric, 273: 8}
    tags |= {277: 1, 278: shape[0], 279: len(content), 339: sample_format}
    entries = b"".join(struct.pack("<HHII", tag, 3, 1, value) for tag, value in tags.items())
    header = b"II*\0" + struct.pack("<I", 8 + len(content))
    Path(path).write_bytes(header + content + struct.pack("<H", len(tags)) + entries + bytes(4))


def test_12_bit_tiff_uses_its_full_range():
    write_grey_tiff("a.tif", bytes.fromhex("000333666fff"), (1, 4), bits=12)
    assert pg.read_image("a.tif")[0, :, 0].tolist() == [0, 51, 102, 255]


@pytest.mark.parametrize("white", [255, 4095, 65535, 2**31 - 1, 2**32 - 1])
def test_32_bit_tiff_is_scaled_by_its_value_range(white):
    content = np.rint(LEVELS / 255 * white).astype("<u4").tobytes()
    write_grey_tiff("a.tif", content, LEVELS.shape, bits=32, sample_format=1 + (white < 2**31))
    assert np.array_equal(pg.read_image("a.tif")[..., 0], LEVELS)


def test_white_is_zero_tiff_is_not_inverted():
    content = (65535 - LEVELS.astype("<u2") * 257).tobytes()
    write_grey_tiff("a.tif", content, LEVELS.shape, bits=16, photometric=0)
    assert np.array_equal(pg.read_image("a.tif")[..., 0], LEVELS)


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P"])
def test_icc_profile_is_converted_to_srgb(mode):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"TEMP").replace(b"bXYZ", b"rXYZ").replace(b"TEMP", b"bXYZ")
    image = Image.new("RGB", (2, 2), (204, 102, 51)).convert(mode)
    for profile, expected in [
        (swapped, [51, 102, 204]),
        (srgb, [204, 102, 51]),
        (b"damaged", [204, 102, 51]),
    ]:
        image.save("a.png", icc_profile=profile)
        assert pg.read_image("a.png")[0, 0] == pytest.approx(expected, abs=1)


def test_rotated_jpeg_with_mistyped_exif_tag_is_upright():
    entries = struct.pack("<HHII", 0x0112, 3, 1, 6) + struct.pack("<HHI4s", 0x011A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4)
    Image.fromarray(LEVELS).save("a.jpg", exif=exif, quality=100, dpi=(72, 72))
    assert np.allclose(pg.read_image("a.jpg")[..., 0], np.rot90(LEVELS, -1), atol=2)


def test_directory_listing_follows_links_and_names_unsupported_formats(caplog):
    for name in "images/a.jfif", "elsewhere/b.png", "images/c.HEIC":
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(LEVELS).save(name, "JPEG")
    Path("images/linked").symlink_to("../elsewhere")
    Path("elsewhere/cycle").symlink_to("../images")
    assert list_image_files(["images"]) == [Path("images/a.jfif"), Path("images/linked/b.png")]
    assert "c.HEIC" in caplog.text
    Path("images/c.HEIC").write_bytes(b"\0\0\0\x18ftypheic")
    assert "convert it" in run_failing_command("fixation predict images/c.HEIC -o out")


def write_gaze_directory(sizes):
    """Each image has its fixations in the top left corner."""
    rng = np.random.default_rng(0)
    for name, (width, height) in sizes.items():
        Path("data/images", name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
        Image.fromarray(pixels).save(f"data/images/{name}")
    table = pd.DataFrame({"image": list(sizes) * 2, "x": 3, "y": 2})
    table.to_csv("data/fixations.csv", index=False)
    Path("maps").mkdir()


def create_corner_map(width, height):
    values = np.zeros((height, width), np.uint8)
    values[: height // 8, : width // 8] = 255
    return values


def compute_map_auc():
    return run_json("fixation evaluate data --maps maps")["scores"]["maps"]["AUC"]


def test_images_with_one_file_name_get_separate_outputs():
    write_gaze_directory({"art/001.jpg": (80, 60), "indoor/001.jpg": (60, 80), "b.jpg": (9, 9)})
    run_command("gaze show data -o figures")
    assert Path("figures/art/001.png").exists() and Path("figures/b.png").exists()
    run_command("fixation predict data/images -o maps")
    assert np.load("maps/indoor/001.npy").shape == (80, 60)
    scores = run_json("fixation evaluate data --model judd --maps maps")["scores"]
    assert scores["maps"]["IG"] == pytest.approx(scores["model"]["IG"], abs=1e-6)
    matches = match_images(["D:\\stimuli\\art\\001.jpg", "outdoor/001.jpg"], Path("data/images"))
    assert list(matches.values()) == [Path("data/images/art/001.jpg")]
    with pytest.raises(pg.InputError, match=r"as in 'art/001\.jpg'"):
        match_images(["001.jpg"], Path("data/images"))


@pytest.mark.parametrize("encoding", ["rotated", "black with alpha", "red with alpha", "both"])
def test_map_orientation_and_alpha_are_applied(encoding):
    write_gaze_directory({"a.png": (80, 64), "b.png": (80, 64)})
    values, exif = create_corner_map(80, 64), Image.Exif()
    exif[0x0112] = 6 if encoding == "rotated" else 1
    pixels = {
        "rotated": np.rot90(values),
        "black with alpha": np.dstack([values * 0, values]),
        "red with alpha": np.dstack([values * 0 + 255, values * 0, values * 0, values]),
        "both": np.dstack([255 - values // 2, values | 1]),
    }[encoding]
    for name in "ab":
        Image.fromarray(pixels).save(f"maps/{name}.png", exif=exif)
    assert compute_map_auc() > 0.99


@pytest.mark.parametrize("other_size", [(80, 60), (60, 80)])
def test_fixed_size_map_is_stretched_over_a_portrait_image(other_size):
    write_gaze_directory({"a.png": (60, 80), "b.png": other_size})
    for name in "ab":
        np.save(f"maps/{name}.npy", create_corner_map(64, 48))
    assert compute_map_auc() > 0.98


@pytest.mark.parametrize(
    "sizes", [[(80, 60), (80, 60)], [(60, 80), (60, 80)], [(80, 60), (50, 90)]]
)
def test_transposed_maps_are_refused(sizes):
    write_gaze_directory(dict(zip(["a.png", "b.png"], sizes, strict=True)))
    for name, size in zip("ab", sizes, strict=True):
        np.save(f"maps/{name}.npy", create_corner_map(*size).T)
    assert "transposed" in run_failing_command("fixation evaluate data --maps maps")


def test_split_keeps_copies_of_an_image_together():
    run_command("data sample gaze --size 8 -o data")
    shutil.copy("data/images/0000.png", "data/images/copy.png")
    Image.open("data/images/0001.png").save("data/images/recompressed.jpg", quality=85)
    Image.open("data/images/0002.png").resize((240, 180)).save("data/images/resized.png")
    Path("data/groups.csv").write_text("image,group\ncopy.png,g\n0007.png,g\n")
    data = pg.read_gaze("data")
    members = pd.Series(data.names).groupby(data.groups).agg(set)
    assert [names for names in members if len(names) > 1] == [
        {"0000.png", "copy.png", "0007.png"},
        {"0001.png", "recompressed.jpg"},
        {"0002.png", "resized.png"},
    ]
    for seed in range(5):
        train, test = data.split(1, 1, seed=seed)
        assert ("0001.png" in train.names) != ("recompressed.jpg" in test.names)
