import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageOps

from wildhash.media.photo import PhotoFile, UnreadablePhoto, read_photo

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's remarks on the tags that we damage
pillow_heif.register_heif_opener()


def corners():
    """A picture in which every turn and flip shows."""
    colours = np.array([[(255, 0, 0), (0, 255, 0)], [(0, 0, 255), (255, 255, 0)]], np.uint8)
    return Image.fromarray(colours).resize((96, 64), Image.Resampling.NEAREST)


def saved(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


def decode(content, side=224):
    return PhotoFile(io.BytesIO(content)).decode(side)


def assert_same_picture(image, expected):
    assert (image.mode, image.size) == ("RGB", expected.size)
    assert np.abs(np.asarray(image, float) - np.asarray(expected.convert("RGB"))).mean() < 8


def oriented(orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    return exif


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF", "JPEG2000"])
def test_format_is_read_from_content(tmp_path, form):
    (tmp_path / "a.jpg").write_bytes(saved(corners(), form))
    assert_same_picture(read_photo(tmp_path / "a.jpg", 224).image, corners())


@pytest.mark.parametrize(
    ("mode", "form"), [("L", "JPEG"), ("CMYK", "JPEG"), ("CMYK", "TIFF"), ("P", "PNG"), ("1", "PNG")]
)
def test_colour_modes_become_rgb(mode, form):
    image = corners().convert(mode)
    assert_same_picture(decode(saved(image, form)).image, image)


@pytest.mark.parametrize(
    ("dtype", "white"), [(np.uint16, 65535), (np.uint16, 4095), (np.int32, 10**6), (np.float32, 1)]
)
def test_deep_grey_keeps_its_tones(dtype, white):
    ramp = np.tile(np.linspace(0, 1, 64), (8, 1))
    photo = decode(saved(Image.fromarray((ramp * white).astype(dtype)), "TIFF"))
    assert_same_picture(photo.image, Image.fromarray((ramp * 255).astype(np.uint8)))


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_colour_hidden_by_transparency_is_not_seen(mode):
    image = corners().convert("RGBA")
    image.putalpha(0)
    assert_same_picture(decode(saved(image.convert(mode), "PNG")).image, Image.new("RGB", image.size, "white"))


@pytest.mark.parametrize("form", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF", "HEIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_turned_upright_exactly_once(form, orientation):
    tagged = corners()
    tagged.info["exif"] = oriented(orientation).tobytes()
    upright = ImageOps.exif_transpose(tagged)
    photo = decode(saved(corners(), form, exif=oriented(orientation).tobytes()))
    assert (photo.width, photo.height) == upright.size
    assert_same_picture(photo.image, upright)


@pytest.mark.parametrize(("container", "exif"), [(1, 6), (6, 1), (6, 6)])
def test_heic_turn_may_be_in_the_container_or_the_tags_or_both(container, exif):
    def entry(orientation):
        return struct.pack(">HHIH", ExifTags.Base.Orientation, 3, 1, orientation)

    content = saved(corners(), "HEIF", exif=oriented(container).tobytes())
    assert content.count(entry(container)) == 1
    photo = decode(content.replace(entry(container), entry(exif)))
    assert_same_picture(photo.image, corners().transpose(Image.Transpose.ROTATE_270))


@pytest.mark.parametrize("form", ["JPEG", "BMP"])
def test_large_photo_is_decoded_small_and_measured_whole(form):
    photo = decode(saved(corners().resize((3000, 2000)), form))
    assert (photo.width, photo.height) == (3000, 2000)
    assert 224 <= photo.image.height <= 500


def test_half_a_jpeg_is_salvaged(make_photo, tmp_path):
    content = make_photo(tmp_path / "a.jpg").read_bytes()
    photo = decode(content[: len(content) // 2])
    assert "cut short" in photo.damage
    assert_same_picture(photo.image.crop((0, 0, 320, 64)), decode(content).image.crop((0, 0, 320, 64)))


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>", "convert it"),
        (b"\xff\xd8\xff\xe0", "damaged"),
        (saved(corners(), "PNG")[:90], "damaged"),
    ],
    ids=["empty", "text", "jpeg header", "cut png"],
)
def test_unreadable_file_is_named_with_its_reason(tmp_path, content, reason):
    (tmp_path / "a.jpg").write_bytes(content)
    with pytest.raises(UnreadablePhoto, match=rf"a\.jpg: .*{reason}"):
        read_photo(tmp_path / "a.jpg", 224)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(side):
    png = saved(corners(), "PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    with pytest.raises(UnreadablePhoto, match="megapixels"):
        PhotoFile(io.BytesIO(png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]))


def test_exif_that_points_at_itself_leaves_the_picture():
    directory = struct.pack(">HHHIII", 1, ExifTags.IFD.Exif, 4, 1, 8, 8)
    photo = decode(saved(corners(), "JPEG", exif=b"Exif\0\0MM\0*\0\0\0\x08" + directory))
    assert_same_picture(photo.image, corners())
    assert photo.capture.captured_at is None


@settings(max_examples=200)
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.integers(0, 700), st.integers(0, 255))
def test_a_changed_byte_gives_a_photo_or_a_reason(form, position, value):
    content = bytearray(saved(corners(), form, exif=oriented(6)))
    content[position % len(content)] = value
    try:
        assert decode(bytes(content)).image.mode == "RGB"
    except UnreadablePhoto as error:
        assert str(error)


def test_raw_is_read_from_its_preview_and_turned_once(data, tmp_path):
    def entry(orientation):
        return struct.pack("<HHIH", ExifTags.Base.Orientation, 3, 1, orientation)

    source = data / "field-files/image-formats/canon_eos_6d.dng"
    level = read_photo(source, 224)
    # As large as a real one, whose memory is unmapped the moment that LibRaw's wrapper frees it.
    (tmp_path / "a.dng").write_bytes(source.read_bytes().replace(entry(1), entry(6)) + bytes(33 << 20))
    turned = read_photo(tmp_path / "a.dng", 224)
    assert (turned.width, turned.height, turned.capture) == (816, 1224, level.capture)
    assert_same_picture(turned.image, level.image.transpose(Image.Transpose.ROTATE_270))


def test_jpeg_under_a_raw_name_is_read(tmp_path):
    (tmp_path / "a.CR2").write_bytes(saved(corners(), "JPEG"))
    assert_same_picture(read_photo(tmp_path / "a.CR2", 224).image, corners())
