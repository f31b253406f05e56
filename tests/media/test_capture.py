import struct

import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

from wildhash.media.capture import time_in_name
from wildhash.media.photo import read_photo


@pytest.fixture
def capture(make_photo, tmp_path):
    def read(tags=(), gps=()):
        exif = Image.Exif()
        exif[Base.DateTime] = "2030:01:01 00:00:00"  # an editor's time, never to be used
        exif.get_ifd(IFD.Exif).update(tags)
        exif.get_ifd(IFD.GPSInfo).update(gps)
        return read_photo(make_photo(tmp_path / "a.jpg", exif=exif), 224).capture

    return read


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({}, (None, None)),
        ({Base.DateTimeOriginal: "2021:04:11 20:43:09"}, ("2021-04-11T20:43:09", None)),
        ({Base.DateTimeOriginal: "2021/4/11 8:43"}, ("2021-04-11T08:43:00", None)),
        ({Base.DateTimeOriginal: "2021:04:11 20:43:09", Base.OffsetTime: "+02:00"}, ("2021-04-11T20:43:09", None)),
        (
            {Base.DateTimeOriginal: "2021:04:11 20:43:09", Base.OffsetTimeOriginal: "-03:30"},
            ("2021-04-11T20:43:09", "-03:30"),
        ),
        (
            {Base.DateTimeOriginal: "0000:00:00 00:00:00", Base.DateTimeDigitized: "2020:02:29 01:02:03"},
            ("2020-02-29T01:02:03", None),
        ),
        ({Base.DateTimeOriginal: "    :  :     :  :  ", Base.OffsetTimeOriginal: "+01:00"}, (None, None)),
    ],
)
def test_time_is_the_wall_time_as_recorded(capture, tags, expected):
    assert capture(tags)[:2] == expected


@pytest.mark.parametrize(
    ("latitude", "longitude", "references", "expected"),
    [
        ((33, 30, 0), (70, 15, 36), "SW", (-33.5, -70.26)),
        ((51, 28.8, 0), (0, 0, 0), "NE", (51.48, 0)),
        ((10, 30, IFDRational(0, 0)), (20, 15, IFDRational(0, 0)), "NE", (10.5, 20.25)),
        ((0, 0, 0), (0, 0, 0), "NE", (None, None)),
        ((95, 0, 0), (10, 0, 0), "NE", (None, None)),
        ((IFDRational(0, 0),) * 3, (IFDRational(0, 0),) * 3, "NE", (None, None)),
        ((10, 0, 0), (10, 0, 0), "  ", (None, None)),
    ],
)
def test_place_is_signed_and_never_invented(capture, latitude, longitude, references, expected):
    gps = {GPS.GPSLatitude: latitude, GPS.GPSLongitude: longitude}
    gps[GPS.GPSLatitudeRef], gps[GPS.GPSLongitudeRef] = references
    assert capture(gps=gps)[2:4] == expected


HYPERFIRE = b"\x01\xf1" + bytes(20) + struct.pack("<6H", 34, 17, 11, 1, 28, 2015) + bytes(8) + "H5".encode("utf-16-le")
ULTRAFIRE = b"RECONYXUF".ljust(0x3B, b"\0") + struct.pack("<5BH", 34, 17, 11, 28, 1, 2015) + bytes(9) + b"H5"


@pytest.mark.parametrize("note", [HYPERFIRE, ULTRAFIRE], ids=["HyperFire", "UltraFire"])
def test_time_in_a_maker_note_is_found(capture, note):
    found = capture({Base.MakerNote: note + bytes(60)})
    assert (found.captured_at, found.time_source, found.camera) == ("2015-01-28T11:17:34", "maker note", "RECONYX #H5")


@pytest.mark.parametrize(
    "note", [b"\x01\xf1", b"\x01\xf1" + b"\xff" * 99, b"RECONYXH9" + bytes(200), HYPERFIRE + bytes(60)]
)
def test_standard_tags_come_before_any_maker_note(capture, note):
    assert capture({Base.MakerNote: note, Base.DateTimeOriginal: "2021:04:11 20:43:09"})[0] == "2021-04-11T20:43:09"


@pytest.mark.parametrize("suffix", ["jpg", "webp"])
def test_xmp_gives_what_exif_lacks(make_photo, tmp_path, suffix):
    xmp = b"""<rdf:Description xmp:ModifyDate="2030-01-01T00:00:00" exif:DateTimeOriginal="2021-04-11T20:43:09.5">
        <exif:GPSLatitude>33,30.0S</exif:GPSLatitude><exif:GPSLongitude>70,15,36W</exif:GPSLongitude>"""
    found = read_photo(make_photo(tmp_path / f"a.{suffix}", xmp=xmp), 224).capture
    assert found[:5] == ("2021-04-11T20:43:09", None, -33.5, -70.26, "XMP")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("5E0BE100.WAV", "2020-01-01T00:00:00+00:00"),
        ("S4A03895_20190522_061500.wav", "2019-05-22T06:15:00"),
        ("SMU01_0+1_20190522$061500.wav", "2019-05-22T06:15:00"),
        ("20240903_193130T.WAV", "2024-09-03T19:31:30"),
        ("20240903T193130Z.flac", "2024-09-03T19:31:30+00:00"),
        ("StationA__2009-04-10__05-07-00(1).JPG", "2009-04-10T05:07:00"),
        ("20210531082538.jpg", "2021-05-31T08:25:38"),
        ("20210531082538-RCNX0031.JPG", "None"),
        ("09190048_Hyena.AVI", "None"),
        ("20200101.WAV", "None"),
        ("20201301_000000.jpg", "None"),
        ("5E0BE100.JPG", "None"),
    ],
)
def test_time_in_a_name(name, expected):
    assert str(time_in_name(name)) == expected
