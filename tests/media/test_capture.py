import pytest
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base
from PIL.TiffImagePlugin import IFDRational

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
    assert capture(gps=gps)[2:] == expected
