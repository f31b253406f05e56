import csv
import json
import shutil
import zipfile

import pytest

from wildhash import Library, WildhashError

TABLES = {
    "deployments": "deploymentID,locationName,latitude,longitude,deploymentStart,deploymentEnd\n"
    "d1,Pond,50.5,4.25,2021-03-27T21:38:18+01:00,2021-04-18T22:25:00+01:00\n"
    "d2,Wood,-51,-5,2021-03-27T21:38:18+01:00,2021-04-18T22:25:00+01:00\n",
    "media": "mediaID,deploymentID,timestamp,filePath,fileName\n"
    "m0,d1,2021-04-11T20:43:09+01:00,media/0.jpg,\n"
    "m1,d1,2021-04-11T19:43:10Z,media\\1.jpg,\n"
    "m2,d2,2021-04-11T20:43:09+01:00,media/2.jpg,\n"
    "m3,d2,2021-04-12T20:43:09+01:00,https://example.invalid/3,far.jpg\n"
    "m4,d2,2021-04-12T20:43:09+01:00,media/gone.jpg,\n",
    "observations": "deploymentID,mediaID,eventStart,eventEnd,observationType,scientificName\n"
    "d1,,2021-04-11T19:43:09Z,2021-04-11T19:43:15Z,animal,Ardea cinerea\n"
    "d2,m2,2021-04-11T19:43:09Z,2021-04-11T19:43:09Z,blank,\n",
}
DESCRIBED = [
    ("2021-04-11T20:43:09+01:00", 50.5, "Pond", "Ardea cinerea"),
    ("2021-04-11T20:43:10+01:00", 50.5, "Pond", "Ardea cinerea"),
    ("2021-04-11T20:43:09+01:00", -51, "Wood", "blank"),
]


@pytest.fixture
def package(make_photo, tmp_path):
    folder = tmp_path / "package"
    for seed, taken in enumerate(["2000:01:01 00:00:00", "2021:04:11 20:43:10", None]):
        make_photo(folder / f"media/{seed}.jpg", seed, taken)
    for name, text in TABLES.items():
        (folder / f"{name}.csv").write_text(text)
    resources = [{"name": name, "path": f"{name}.csv", "schema": "https://example.invalid"} for name in TABLES]
    (folder / "datapackage.json").write_text(json.dumps({"resources": resources}))
    return folder


def facts(library):
    return [(row.captured_at, row.latitude, row.site, row.label) for row in library.list()]


def change(path, old, new):
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.parametrize("named", [".", "..", "datapackage.json", "media.csv", "zip"])
def test_camtrap_dp_gives_labels_times_and_places(library, package, named):
    path = shutil.make_archive(package, "zip", package.parent, package.name) if named == "zip" else package / named
    if named == "..":
        shutil.rmtree(package.parent / "home")
    report = library.add(path)
    assert (report.added, report.described, report.remote, report.absent, report.problems) == (3, 3, 1, 1, [])
    assert facts(library) == DESCRIBED
    assert sorted(hit.frames for hit in library.search("heron")) == [1, 2]
    assert (library.add(path).unchanged, len(library.sites())) == (3, 2)


def test_package_describes_files_added_before_and_follows_its_own_edits(library, package, encodings):
    library.add(package / "media")
    library.add(package)
    assert facts(library) == DESCRIBED
    change(package / "deployments.csv", "50.5", "50.75")
    library.add(package)
    assert ([row.latitude for row in library.list()], len(encodings)) == ([50.75, 50.75, -51], 3)


def test_camtrap_dp_as_a_spreadsheet_saves_it(library, package):
    for name, text in TABLES.items():
        header, rows = text.replace(",", ";").replace("50.5;4.25", "50,5;4,25").split("\n", 1)
        rows = rows.replace("2021-04-11T", "11/04/2021 ").replace("2021-04-12T", "12.04.2021 ")
        (package / f"{name}.csv").write_text(f"My {name}\r\n\r\n{header.upper()}\r\n;;\r\n{rows}")
    change(package / "observations.csv", "11/04/", "11 Apr ")
    library.add(package)
    assert facts(library) == DESCRIBED


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("media.csv", "m2,d2", "m2,d9", "media.csv, line 4: the deployment 'd9'"),
        ("media.csv", "2021-04-12T", "soon ", "media.csv, line 5: 'soon"),
        ("deployments.csv", "50.5", "north", "deployments.csv, line 2: 'north' is not a latitude"),
        ("datapackage.json", '"media.csv"', '"../media.csv"', "outside its folder"),
        ("datapackage.json", '"media.csv"', '"https://example.invalid/media.csv"', "outside its folder"),
        ("datapackage.json", "}]}", "", "not valid JSON"),
    ],
)
def test_broken_package_is_refused_if_named_and_reported_if_met(library, package, file, old, new, message):
    change(package / file, old, new)
    with pytest.raises(WildhashError, match=message):
        library.add(package / "datapackage.json")
    report = library.add(package)
    assert (report.added, [message in problem.reason for problem in report.problems]) == (3, [True])


def test_package_cannot_pull_in_files_from_outside_its_folder(library, package, make_photo, tmp_path):
    private = make_photo(tmp_path / "private/a.jpg", 9)
    change(package / "media.csv", "media/gone.jpg", "../private/a.jpg")
    assert library.add(package / "datapackage.json").added == 3
    library.add(package, private)
    assert facts(library)[-1][2] == "Wood"


@pytest.mark.parametrize("name", ["../../../escaped.txt", "{}/escaped.txt", "a\\..\\..\\escaped.txt"])
def test_archive_never_writes_outside_its_folder(library, tmp_path, name):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("meta.xml", "")
        archive.writestr(name.format(tmp_path), "")
    with pytest.raises(WildhashError, match="outside the archive"):
        library.add(tmp_path / "a.zip")
    assert not list(tmp_path.rglob("*escaped*"))


def test_other_tables_among_the_paths_are_named_and_the_run_goes_on(library, make_photo, tmp_path):
    (tmp_path / "notes.txt").write_text("Changed the batteries")
    (tmp_path / "boxes.json").write_text("[]")
    zipfile.ZipFile(tmp_path / "photos.zip", "w").close()
    report = library.add(
        make_photo(tmp_path / "a.jpg"), *(tmp_path / name for name in ("notes.txt", "boxes.json", "photos.zip"))
    )
    assert (report.added, report.failed) == (1, 3)


def test_inaturalist_export_describes_downloaded_photos_on_the_observers_clock(library, make_photo, tmp_path):
    (tmp_path / "inat.csv").write_text(
        "id,observed_on_string,observed_on,time_observed_at,time_zone,image_url,latitude,longitude,scientific_name\n"
        "100001,2020/06/11 8:22 PM CDT,2020-06-11,2020-06-12 01:22:00 UTC,Central Time (US & Canada),"
        "https://example.invalid/photos/777777/medium.jpeg?1,41.5,-93.5,Argia apicalis\n"
        "100002,dusk,2020-06-11,2020-06-12 01:22:05 UTC,America/Chicago,"
        "https://example.invalid/photos/888888/medium.jpeg,41.5,-93.5,Argia\n"
        "100003,2020-06-11,2020-06-11,,UTC,https://example.invalid/photos/999999/medium.jpeg,,,Odonata\n"
        "100004,,,,,https://example.invalid/photos/555555/medium.jpeg,,,Odonata\n"
    )
    for seed, name in enumerate(["100001.jpg", "888888.jpeg", "photos/100003.jpg", "unrelated.jpg"]):
        make_photo(tmp_path / name, seed)
    report = library.add(tmp_path / "inat.csv")
    assert (report.added, report.remote, len(library.search("damselfly"))) == (3, 1, 3)
    assert facts(library) == [
        ("2020-06-11T20:22:00-05:00", 41.5, None, "Argia apicalis"),
        ("2020-06-11T20:22:05-05:00", 41.5, None, "Argia"),
        ("2020-06-11", None, None, "Odonata"),
    ]


def test_darwin_core_archive_with_its_own_media(library, make_photo, tmp_path):
    def table(tag, row_type, file, key, terms):
        fields = "".join(
            f'<field index="{at}" term="http://rs.tdwg.org/dwc/terms/{term}"/>' for at, term in enumerate(terms, 1)
        )
        options = f'ignoreHeaderLines="1" rowType="http://rs.gbif.org/terms/1.0/{row_type}"'
        return f'<{tag} {options}><files><location>{file}</location></files><{key} index="0"/>{fields}</{tag}>'

    core = table(
        "core",
        "Occurrence",
        "o.csv",
        "id",
        ["scientificName", "eventDate", "eventTime", "decimalLatitude", "decimalLongitude"],
    )
    media = table("extension", "Multimedia", "m.csv", "coreid", ["identifier"])
    dates = ["2020-06-25,21:30-05:00", "2020-06-25T00:00:00Z,", "2020-06,", "2020-06-25/27,", "2020-06-25,dusk"]
    with zipfile.ZipFile(tmp_path / "dwca.zip", "w") as archive:
        archive.writestr("meta.xml", f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{core}{media}</archive>')
        archive.writestr(
            "o.csv", "header\n" + "".join(f'{id},"Tyto alba",{date},-1.5,2\r\n\n' for id, date in enumerate(dates))
        )
        archive.writestr(
            "m.csv", "header\n0,https://example.invalid/a.jpg\n" + "".join(f"{id},{id}.jpg\n" for id in range(5))
        )
        for id in range(5):
            archive.write(make_photo(tmp_path / "a.jpg", id, "2020:06:25 22:00:00" if id == 4 else None), f"{id}.jpg")
    assert library.add(tmp_path / "dwca.zip").remote == 1
    times = ["2020-06-25T21:30:00-05:00", "2020-06-25", None, None, "2020-06-25T22:00:00"]
    assert facts(library) == [(time, -1.5, None, "Tyto alba") for time in times]
    assert all(row.available for row in library.list())


@pytest.mark.parametrize(("name", "remote"), [("gbif-dwca-0022697.zip", 203), ("inaturalist-export.csv", 26)])
def test_real_exports_count_their_urls_and_leave_nothing_behind(library, data, name, remote):
    report = library.add(data / "field-files/tables" / name)
    assert (report.remote, report.added, report.problems) == (remote, 0, [])
    assert not list(library.folder.glob("unpacked/*"))


@pytest.mark.filterwarnings("ignore::UserWarning")  # Pillow's remarks on the cameras' tags
def test_list_agrees_with_every_field_file(library, data):
    folder = (data / "field-files").resolve()
    with (folder / "expected.csv").open() as file:
        expected = {folder / row["path"]: row for row in csv.DictReader(file) if row["kind"] != "table"}
    assert library.add(folder).problems == []
    listed = {row.path: row for row in library.list()}
    assert listed.keys() == expected.keys()
    for path, row in expected.items():
        assert listed[path].kind == {"image": "photo", "audio": "sound"}.get(row["kind"], row["kind"])
        assert listed[path].captured_at == (row["captured_at"] + row["utc_offset"] or None), path
        for field in ("latitude", "longitude", "width", "height", "duration_s", "sample_rate"):
            assert getattr(listed[path], field) == pytest.approx(float(row[field]) if row[field] else None, abs=2e-6), (
                path
            )


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_heron_frames_are_one_event_at_their_packages_place(bundle, private_home, data, sample_photos, tmp_path):
    birds = [next(sample_photos.rglob(f"{name}.png")) for name in ("crow", "owl", "rooster")]
    with Library(tmp_path / "library", bundle) as library:
        library.add(data / "field-files/camtrap-dp", birds)
        best, *others = library.search("heron")
        assert (best.frames, best.latitude, best.longitude, len(others)) == (10, 50.699, 4.013, 3)
        assert [row.path.name[-6:-4] for row in library.burst(best.id)] == [str(number) for number in range(31, 41)]


def test_darwin_core_table_may_have_a_title_but_not_another_order(library, make_photo, tmp_path):
    terms = ["associatedMedia", "decimalLatitude", "decimalLongitude"]
    fields = "".join(f'<field index="{at}" term="http://rs.tdwg.org/dwc/terms/{x}"/>' for at, x in enumerate(terms))
    core = f'<core ignoreHeaderLines="1"><files><location>o.csv</location></files>{fields}</core>'
    (tmp_path / "meta.xml").write_text(f'<archive xmlns="http://rs.tdwg.org/dwc/text/">{core}</archive>')
    make_photo(tmp_path / "a.jpg")
    (tmp_path / "o.csv").write_text("associatedMedia,decimalLongitude,decimalLatitude\na.jpg,4,50")
    with pytest.raises(WildhashError, match="'decimalLatitude' is not where"):
        library.add(tmp_path / "meta.xml")
    (tmp_path / "o.csv").write_text(f"Spring survey\n\n{','.join(terms)}\na.jpg,50,4")
    library.add(tmp_path / "meta.xml")
    assert [(row.latitude, row.longitude) for row in library.list()] == [(50, 4)]
