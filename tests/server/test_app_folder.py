"""`wildhash export --library`, searched by the two examples."""

import json
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from wildhash import Filter, Library, WildhashError

EXAMPLES = Path(__file__).parents[2] / "examples"
PICTURES = Filter(kind=["photo", "video"])
# None in `sys.modules` makes any import of the package fail.
WITHOUT_WILDHASH = (
    "import runpy, sys; sys.modules['wildhash'] = None; runpy.run_path(sys.argv.pop(1), None, '__main__')"
)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("needs cmake")
    folder = tmp_path_factory.mktemp("examples")
    subprocess.run(["cmake", "-S", EXAMPLES, "-B", folder, "-DCMAKE_BUILD_TYPE=Debug"], check=True)
    subprocess.run(["cmake", "--build", folder], check=True)
    return folder


def rows_from(*command):
    return list(map(int, subprocess.check_output(command).split()))


def ids_of(folder, rows):
    with closing(sqlite3.connect(folder / "observations.sqlite")) as connection:
        ids = dict(connection.execute("SELECT row, id FROM observations"))
    return [ids[row] for row in rows]


def test_the_c_example_finds_what_the_library_finds(survey, survey_folder, built, run_wildhash, tmp_path):
    survey.forget(survey_folder / "card" / "fox2.png")
    done = run_wildhash("export", "--library", survey.folder, "--to", app := tmp_path / "app")
    assert "Windows of sound" in done.stderr
    assert b"fox2.png" not in (app / "observations.sqlite").read_bytes()
    for name in ("RED fox", "Ardea cinerea"):
        expected = [hit.id for hit in survey.search(name, 10, PICTURES, every_frame=True)]
        assert ids_of(app, rows_from(built / "search_by_name", app, name)) == expected
    for reference in json.loads((app / "reference.json").read_text())["names"]:
        assert rows_from(built / "search_by_name", app, reference["name"]) == reference["rows"]
    assert subprocess.run([built / "search_by_name", app, "dragon"]).returncode == 1
    with pytest.raises(WildhashError, match="is in use"):
        survey.export_for_app(app)


def test_a_library_of_codes_only_is_exported_too(survey, survey_folder, zoo, built, tmp_path):
    with Library(tmp_path / "codes", zoo.bundle) as library:
        library.add(sorted(survey_folder.glob("card/*.png")), codes_only=True)
        library.export_for_app(app := tmp_path / "app")
        herons = {hit.id for hit in library.search("grey heron", 3)}
    assert set(ids_of(app, rows_from(built / "search_by_name", app, "grey heron")[:3])) == herons


def test_the_tflite_example_reproduces_the_reference(invoke, train, manifest, built, private_home, tmp_path):
    adapter, app = train(tmp_path / "adapter"), tmp_path / "app"
    bundle = invoke(
        "export", adapter, "--to", tmp_path / "bundle", "--format", "tflite", "--precision", "float"
    ).strip()
    with Library(tmp_path / "library", bundle) as library:
        library.add(manifest.parent)
        assert library.export_for_app(app) == []
        references = json.loads((app / "reference.json").read_text())["texts"]
        assert ids_of(app, references[0]["rows"]) == [hit.id for hit in library.search(references[0]["text"])]
    example = [
        sys.executable,
        "-c",
        WITHOUT_WILDHASH,
        EXAMPLES / "search_by_text.py",
        built / "wildhash/libwildhash.so",
    ]
    for reference in references:
        assert rows_from(*example, app, reference["text"]) == reference["rows"]
