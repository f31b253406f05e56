import csv
import io
import json
import os
import pty
import resource
import shutil
import struct
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

LIST_FIELDS = ["path", "available", "kind", "captured_at", "latitude", "longitude", "width", "height", "duration_s"]
LIST_FIELDS += ["sample_rate", "time_source", "local_time", "site", "deployment", "camera", "card", "label", "media_id"]
HIT_FIELDS = [*LIST_FIELDS, "id", "score", "confident", "probability", "start_s", "end_s"]
HIT_FIELDS += ["heard", "burst", "frames", "verdict"]


@pytest.fixture
def filled(library, make_photo, tmp_path, monkeypatch):
    """Two photos, in the library that the environment names."""
    photos = [make_photo(tmp_path / "card/a.jpg", 1, "2024:05:01 12:00:00"), make_photo(tmp_path / "card/b.jpg", 2)]
    library.add(photos)
    monkeypatch.setenv("WILDHASH_LIBRARY", str(library.folder))
    return photos


def test_add_reports_on_stderr_and_fills_the_default_library(run_wildhash, make_photo, make_wav, tmp_path):
    card = make_photo(tmp_path / "card/a.jpg").parent
    (card / "broken.jpg").touch()
    make_wav(card / "owl.wav")
    added = run_wildhash("add", "card", cwd=tmp_path)
    assert added.stdout == ""
    assert f"Skipped {card}/broken.jpg: the file is empty" in added.stderr
    assert "Added 2 files, 1 unreadable.\nThe sound of 1 recording waits for a sound tower" in added.stderr
    assert run_wildhash("list", "--kind", "photo", "--format", "paths").stdout == f"{card}/a.jpg\n"


def test_add_draws_progress_on_a_terminal(private_home, tiny, make_photo, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "wildhash", "add", make_photo(tmp_path / "a.jpg"), "--model", tiny.folder]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "Indexing" in shown and "1 of 1" in shown


def test_json_has_the_documented_fields(run_wildhash, filled):
    rows = json.loads(run_wildhash("list", "--format", "json").stdout)
    values = [str(filled[0]), True, "photo", "2024-05-01T12:00:00", None, None, 320, 240, None]
    values += [None, "EXIF", "2024-05-01T12:00:00", None, None, None, 1, None, None]
    assert rows[0] == dict(zip(LIST_FIELDS, values, strict=True))
    assert rows[1]["captured_at"] is None
    [hit] = json.loads(run_wildhash("search", "--like", filled[1], "-k", 1, "--format", "json").stdout)
    assert list(hit) == HIT_FIELDS
    assert (hit["path"], hit["confident"], hit["start_s"]) == (str(filled[1]), None, None)


def test_formats_agree_and_paths_leaves_out_what_is_gone(run_wildhash, library, filled):
    expected = [str(hit.path) for hit in library.search("grey heron")]
    filled[0].unlink()
    rows = list(csv.DictReader(io.StringIO(run_wildhash("search", "grey heron", "--format", "csv").stdout)))
    assert [row["path"] for row in rows] == expected
    assert {row["available"] for row in rows} == {"true", "false"}
    assert [line.split()[-1] for line in run_wildhash("search", "grey", "heron").stdout.splitlines()[1:]] == expected
    paths = run_wildhash("search", "grey heron", "--format", "paths")
    assert (paths.stdout, "1 unavailable file" in paths.stderr) == (f"{filled[1]}\n", True)


def test_awkward_paths_still_open_and_never_reach_the_terminal_raw(run_wildhash, tiny, make_photo, tmp_path):
    folder = tmp_path / os.fsdecode(b"R\xedo \xc3\x91 ?#%")
    names = ["观察 (1).JPG", 'a,"b".jpg', "two\nlines.jpg", "\x1b[2J[red].jpg"]
    photos = {str(make_photo(folder / name)) for name in names}
    where = ("--library", folder / "library")
    run_wildhash("add", folder, *where, "--model", shutil.copytree(tiny.folder, folder / ".model"))
    found = json.loads(
        run_wildhash("search", "owl", "--format", "geojson", "--copy-to", folder / ".out", *where).stdout
    )
    assert {feature["properties"]["path"] for feature in found["features"]} == photos
    assert {path.name[2:] for path in (folder / ".out").glob("?_*")} == set(names)
    assert {row["path"] for row in json.loads(run_wildhash("list", "--format", "json", *where).stdout)} == photos
    table = csv.DictReader(io.StringIO(run_wildhash("list", "--format", "csv", *where).stdout))
    assert {row["path"] for row in table} == photos
    assert set(run_wildhash("list", "--format", "paths0", *where).stdout.split("\0")) == {*photos, ""}
    assert set(run_wildhash("list", "--format", "paths", *where).stdout.splitlines()) < photos
    shown = run_wildhash("list", *where).stdout
    assert "\x1b" not in shown and len(shown.splitlines()) == 5


def test_info_and_model_list(run_wildhash, bundle, filled):
    facts = json.loads(run_wildhash("info", "--format", "json").stdout)
    assert (facts["files"], facts["observations"], facts["model"]) == (2, 2, "tiny")
    assert "tiny" in run_wildhash("info").stdout
    assert bundle.name in run_wildhash("model", "list").stdout
    assert Path(run_wildhash("model", "install").stdout.strip()).samefile(bundle.folder)


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", " "], 1, "the query is empty"),
        (["search", "heron", "--library", "absent"], 1, "there is no library"),
        (["search", "heron", "--model", "absent"], 1, "model list"),
        (["search", "heron", "-k", "0"], 2, "search --help"),
        (["add", "absent"], 1, "no file or folder"),
        (["add"], 1, "nothing to add"),
        (["add", "card", "--library", "card/a.jpg"], 1, "cannot use the library"),
        (["list", "--after", "01/02/2024"], 1, "two ways"),
        (["list", "--site", "pond"], 1, "no site 'pond'"),
        (["forget"], 1, "say what to forget"),
        (["shift-clock", "card", "--by", "soon"], 1, "not a shift"),
        (["sites", "import", "card/a.jpg"], 1, "not UTF-8"),
        (["frobnicate"], 2, "No such command"),
    ],
)
def test_bad_input_gets_one_line(run_wildhash, filled, tmp_path, arguments, status, message):
    result = run_wildhash(*arguments, status=status, cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert line.startswith("wildhash: ") and message in line
    assert result.stdout == ""


def test_cached_search_imports_nothing_heavy(run_wildhash, library, filled):
    library.search("heron")
    log = run_wildhash("search", "heron", env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "sqlite3" in imported
    assert not imported & {"onnxruntime", "PIL", "rich", "huggingface_hub", "sentencepiece", "filelock", "torch"}
    assert not imported & {"av", "dateutil", "zoneinfo", "zipfile", "wildhash.exchange"}


def test_commands_join_by_entry_point_or_name_their_extra(run_wildhash, tmp_path):
    (tmp_path / "plug-1.dist-info").mkdir()
    (tmp_path / "plug-1.dist-info/METADATA").write_text("Name: plug\nVersion: 1\n")
    entries = "[wildhash.commands]\ngreet = plug:greet [polite]\nheavy = plug:heavy [weights]\n"
    (tmp_path / "plug-1.dist-info/entry_points.txt").write_text(entries)
    (tmp_path / "plug.py").write_text(
        "import click\n"
        "greet = click.command('greet')(click.option('--name')(lambda name: print('hello', name)))\n"
        "heavy = click.command('heavy')(lambda: __import__('not_installed'))\n"
    )
    assert "heavy" in run_wildhash("--help", cwd=tmp_path).stdout
    assert run_wildhash("greet", "--name", "owl", cwd=tmp_path).stdout == "hello owl\n"
    assert "Usage: wildhash greet" in run_wildhash("greet", "--help", cwd=tmp_path).stdout
    [line] = run_wildhash("heavy", status=1, cwd=tmp_path).stderr.splitlines()
    assert 'pip install ".[weights]"' in line


def test_every_declared_command_names_a_real_extra():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    targets = [target for group in project["entry-points"].values() for target in group.values()]
    assert {target.partition("[")[2][:-1] for target in targets} <= project["optional-dependencies"].keys()


def test_time_does_not_depend_on_the_machines_zone_or_locale(run_wildhash, tiny, make_photo, make_wav, tmp_path):
    make_photo(tmp_path / "card/a.jpg", taken="2024:03:31 02:30:00")
    make_wav(tmp_path / "card/5E0BE100.WAV")
    for zone, locale in [("Pacific/Auckland", "C"), ("America/St_Johns", "C.UTF-8")]:
        env = os.environ | {"TZ": zone, "LC_ALL": locale, "WILDHASH_LIBRARY": str(tmp_path / locale)}
        run_wildhash("add", tmp_path / "card", "--model", tiny.folder, env=env)
        rows = json.loads(run_wildhash("list", "--format", "json", env=env).stdout)
        assert [row["captured_at"] for row in rows] == ["2020-01-01T00:00:00+00:00", "2024-03-31T02:30:00"]


def test_a_survey_from_card_to_export(run_wildhash, tiny, make_photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("WILDHASH_MODEL", str(tiny.folder))
    for seed, clock in enumerate(["11:00:00", "11:00:05", "22:00:00"]):
        make_photo(tmp_path / f"pond/IMG_000{seed}.JPG", seed, f"2023:05:01 {clock}")
    Path("sites.csv").write_text(
        "site,latitude,longitude,time_zone,habitat\npond,-33.4534,25.7646,Africa/Johannesburg,wet"
    )

    assert "3 photos" in run_wildhash("add", "--dry-run", "pond").stdout
    run_wildhash("add", "pond")
    imported = run_wildhash("sites", "import", "sites.csv")
    assert (imported.stdout.split(), "habitat" in imported.stderr) == (["files", "site", "3", "pond"], True)
    assert "Africa/Johannesburg" in run_wildhash("sites", "list").stdout
    assert "to 2023-04-30T23:00:00" in run_wildhash("shift-clock", "--site", "Pond", "--by", "-12h").stderr
    run_wildhash("shift-clock", "pond", "--by", "+1y12h")

    night = ("search", "owl", "--hours", "22:00-04:00", "--near", "-33.45,25.76,1")
    exported = run_wildhash(*night, "--format", "dwc", "--name", "Tyto alba", "--round-locations", 1).stdout
    [row] = csv.DictReader(io.StringIO(exported))
    assert (row["eventDate"][:16], row["eventDate"][19:], row["decimalLatitude"]) == (
        "2024-05-01T23:00",
        "+02:00",
        "-33.5",
    )
    assert len(json.loads(run_wildhash(*night, "--every-frame", "--format", "json").stdout)) == 2
    assert len(run_wildhash("list", "--burst", 0, "--format", "paths").stdout.splitlines()) == 2

    Path("pond/IMG_0002.JPG").unlink()
    assert "Forgot 1 file" in run_wildhash("forget", "--missing").stderr
    assert {row["status"] for row in json.loads(run_wildhash("check", "--format", "json").stdout)} == {"ok"}


def test_input_past_a_limit_is_refused_under_a_memory_cap(run_wildhash, filled, tmp_path):
    def capped(*arguments):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

        env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # Each of its threads reserves a buffer.
        return run_wildhash(*arguments, status=1, preexec_fn=cap, env=env).stderr

    (tmp_path / "vast.bmp").write_bytes(b"BM" + struct.pack("<4I2i2H24x", 0, 0, 54, 40, 60_000, 60_000, 1, 24))
    with zipfile.ZipFile(tmp_path / "vast.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("meta.xml", bytes(101 * 10**6))
    with (tmp_path / "vast.csv").open("wb") as file:
        file.truncate(10**9)
    assert "160 megapixels" in capped("add", tmp_path / "vast.bmp")
    assert "200 times its own size" in capped("add", tmp_path / "vast.zip")
    assert "1,000,000 characters" in capped("sites", "import", tmp_path / "vast.csv")
    assert "2000 characters" in capped("search", "owl " * 30_000)
    assert "at most 1,000,000 hits" in capped("search", "owl", "-k", 10**12)
