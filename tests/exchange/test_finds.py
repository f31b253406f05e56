import csv
import dataclasses
import io
import json

import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from wildhash import WildhashError
from wildhash.media.photo import read_photo

pillow_heif.register_heif_opener()
PLACE, TAKEN = (-33.4534, 25.7646), "2024:05:01 22:00:00"


@pytest.fixture
def hits(library, make_photo, tmp_path):
    """A hit with a site, a time and a place, and one with none."""
    placed = make_photo(tmp_path / "cam/=2+2.jpg", 1, TAKEN, place=PLACE)
    library.add(placed, make_photo(tmp_path / "b.jpg", 2))
    (tmp_path / "sites.csv").write_text("site,folder,time_zone\n@pond,cam,+2")
    library.import_sites(tmp_path / "sites.csv")
    return [dataclasses.replace(hit, confident=True) for hit in library.search(like=placed)]


def export(library, hits, form, **claim):
    warnings = library.export(hits, form, file := io.StringIO(), **{"query": "=owl", **claim})
    return json.loads(file.getvalue()) if form == "geojson" else list(
        csv.DictReader(io.StringIO(file.getvalue()))
    ), warnings


@pytest.mark.parametrize(
    ("form", "mark", "model"),
    [
        ("csv", ("method", "machine"), "model"),
        ("dwc", ("basisOfRecord", "MachineObservation"), "identifiedBy"),
        ("camtrap-dp", ("classificationMethod", "machine"), "classifiedBy"),
    ],
)
def test_tables_are_marked_as_machine_made_and_hold_no_formula(library, tiny, hits, form, mark, model):
    rows, _ = export(library, hits, form, name="+Tyto", decimals=1)
    assert len(rows) == 2
    for row in rows:
        assert mark in row.items() and f"tiny ({tiny.code_id})" in row[model]
        assert not [cell for cell in row.values() if cell.startswith(("=", "+", "@"))]
    assert "33.45" not in str(rows)


def test_darwin_core_says_how_coarse_it_is_and_keeps_its_ids(library, hits):
    (placed, bare), warnings = export(library, hits, "dwc", name="Tyto alba", decimals=1)
    assert (placed["eventDate"], placed["decimalLatitude"], warnings) == ("2024-05-01T22:00:00+02:00", "-33.5", [])
    assert (placed["coordinateUncertaintyInMeters"], bare["coordinateUncertaintyInMeters"]) == ("7863", "")
    assert (
        export(library, hits, "dwc", name="Tyto alba")[0][0]["occurrenceID"]
        == placed["occurrenceID"]
        != bare["occurrenceID"]
    )
    rows, [warning] = export(library, hits, "dwc")
    assert (rows[0]["scientificName"], "--name" in warning) == ("", True)


def test_camtrap_dp_says_which_rows_fall_short(library, hits):
    rows, [warning] = export(library, hits, "camtrap-dp", name="Tyto alba")
    assert (rows[0]["observationType"], rows[0]["eventStart"]) == ("animal", "2024-05-01T22:00:00+02:00")
    assert warning.startswith("1 of 2 hits lack the deployment")


def test_camtrap_dp_joins_the_package_that_it_came_from(library, data):
    library.add(package := data / "field-files/camtrap-dp")
    [hit] = library.search("heron")
    [row], warnings = export(library, [dataclasses.replace(hit, confident=True)], "camtrap-dp", name="Ardea")
    assert ",".join(row) == (package / "observations.csv").read_text().splitlines()[0]
    assert (
        f"{row['mediaID']},{row['deploymentID']},activityDetection,{row['eventStart']}"
        in (package / "media.csv").read_text()
    )
    assert warnings == []


def test_geojson_puts_longitude_first(library, hits):
    collection, _ = export(library, hits, "geojson", decimals=2)
    assert [one["geometry"] for one in collection["features"]] == [
        {"type": "Point", "coordinates": [25.76, -33.45]},
        None,
    ]
    assert {("latitude", -33.45), ("method", "machine")} < collection["features"][0]["properties"].items()


def test_copies_are_exact_and_never_another_cards_file(library, hits, make_photo, tmp_path):
    make_photo(hits[1].path, 9)
    hits = library.search(like=hits[0].path)
    [warning] = library.copy(hits, tmp_path / "out", query="owl")
    assert "b.jpg: it is not available" in warning
    [row] = csv.DictReader(io.StringIO((tmp_path / "out/hits.csv").read_text()))
    assert (tmp_path / "out" / row["path"]).read_bytes() == hits[0].path.read_bytes()
    with pytest.raises(WildhashError, match="new or empty"):
        library.copy(hits, tmp_path / "out", query="owl")


@pytest.mark.parametrize("suffix", ["jpg", "progressive.jpg", "png", "webp", "heic"])
def test_rounding_reaches_every_tag_of_the_copies(library, make_photo, tmp_path, suffix):
    secret = b"nest at -33.4534"
    source = make_photo(tmp_path / "plain.jpg", 1, TAKEN, place=PLACE, serial=secret.decode())
    with Image.open(source) as image:
        (exif := image.getexif())[ExifTags.Base.Orientation] = 6
        options = {"exif": exif.tobytes(), "xmp": secret, "comment": secret, "progressive": "progressive" in suffix}
        image.save(photo := tmp_path / f"a.{suffix}", **options, restart_marker_rows=1)
    if suffix.endswith("jpg"):
        photo.write_bytes(photo.read_bytes() + source.read_bytes())  # as phones append a second picture
    before = photo.read_bytes()
    library.add(photo)
    assert library.copy(library.search("owl"), tmp_path / "out", query="owl", decimals=1) == []
    [copy] = (tmp_path / "out").glob("*.jpg")
    assert photo.read_bytes() == before and secret in before
    assert not [path for path in (tmp_path / "out").glob("*.jpg") if b"33.45" in path.read_bytes()]
    original, copied = read_photo(photo, 999), read_photo(copy, 999)
    assert copied.capture[:4] == ("2024-05-01T22:00:00", None, -33.5, 25.8)
    difference = np.abs(np.asarray(copied.image, float) - np.asarray(original.image)).mean()
    assert difference <= (0 if suffix.endswith("jpg") else 4)


def test_a_weak_hit_is_never_exported_as_a_record_of_the_species(library, hits):
    hits[1].confident = False
    rows, [warning] = export(library, hits, "dwc", name="Tyto alba")
    assert [(row["scientificName"], row["occurrenceStatus"]) for row in rows] == [("Tyto alba", "present"), ("", "")]
    assert warning.startswith("1 of 2 hits lack confidence") and "not confident" in rows[1]["identificationRemarks"]
    rows, _ = export(library, hits, "camtrap-dp", name="Tyto alba")
    assert [(row["scientificName"], row["observationType"]) for row in rows] == [
        ("Tyto alba", "animal"),
        ("", "unknown"),
    ]


def test_a_window_goes_out_as_a_clip_at_its_own_moment(library, hits, make_video, tmp_path):
    hit = dataclasses.replace(hits[0], path=make_video(tmp_path / "a.mov"), kind="video", start_s=0.2, end_s=0.8)
    assert library.copy([hit], tmp_path / "out", query="owl") == []
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["1_a_0s.mp4", "hits.csv"]
    [row], _ = export(library, [dataclasses.replace(hit, start_s=61.5, end_s=64.5)], "camtrap-dp")
    assert (row["eventStart"], row["eventEnd"]) == ("2024-05-01T22:01:01+02:00", "2024-05-01T22:01:05+02:00")


def test_a_copy_keeps_as_much_of_its_name_as_fits(library, make_photo, tmp_path):
    library.add(make_photo(tmp_path / f"{'a' * 90}_0440.jpg"), make_photo(tmp_path / f"{'观' * 83}.jpg", 1))
    assert library.copy(library.search("owl"), tmp_path / "out", query="owl") == []
    assert sorted(path.name[2:] for path in (tmp_path / "out").glob("*.jpg")) == [
        f"{'a' * 90}_0440.jpg",
        f"{'观' * 76}.jpg",
    ]
