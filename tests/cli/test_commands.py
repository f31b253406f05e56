import csv
import io
import json
import os
import pty
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

LIST_FIELDS = ["path", "available", "kind", "captured_at", "latitude", "longitude", "width", "height", "duration_s"]
HIT_FIELDS = [*LIST_FIELDS, "id", "score", "confident", "start_s", "end_s"]


@pytest.fixture
def filled(library, make_photo, tmp_path, monkeypatch):
    """Two photos, in the library that the environment names."""
    photos = [make_photo(tmp_path / "card/a.jpg", 1, "2024:05:01 12:00:00"), make_photo(tmp_path / "card/b.jpg", 2)]
    library.add(photos)
    monkeypatch.setenv("WILDHASH_LIBRARY", str(library.folder))
    return photos


def test_add_reports_on_stderr_and_fills_the_default_library(run_wildhash, make_photo, tmp_path):
    card = make_photo(tmp_path / "card/a.jpg").parent
    for name in ("broken.jpg", "clip.mp4"):
        (card / name).touch()
    added = run_wildhash("add", "card", cwd=tmp_path)
    assert added.stdout == ""
    assert f"Skipped {card}/broken.jpg: the file is empty" in added.stderr
    assert "Added 1 photo, 1 unreadable.\nNot indexed: 1 video" in added.stderr
    assert run_wildhash("list", "--format", "paths").stdout == f"{card}/a.jpg\n"


def test_add_draws_progress_on_a_terminal(private_home, make_photo, tmp_path):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "wildhash", "add", make_photo(tmp_path / "a.jpg")]
    subprocess.run(command, stderr=theirs, env=os.environ | {"TERM": "xterm"}, check=True)
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "Indexing" in shown and "1 of 1" in shown


def test_json_has_the_documented_fields(run_wildhash, filled):
    rows = json.loads(run_wildhash("list", "--format", "json").stdout)
    values = [str(filled[0]), True, "photo", "2024-05-01T12:00:00", None, None, 320, 240, None]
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


def test_awkward_paths_still_open_and_never_reach_the_terminal_raw(run_wildhash, bundle, make_photo, tmp_path):
    folder = tmp_path / os.fsdecode(b"R\xedo \xc3\x91 ?#%")
    names = ["观察 (1).JPG", 'a,"b".jpg', "two\nlines.jpg", "\x1b[2J[red].jpg"]
    photos = {str(make_photo(folder / name)) for name in names}
    where = ("--library", folder / "library")
    run_wildhash("add", folder, *where)
    assert {row["path"] for row in json.loads(run_wildhash("list", "--format", "json", *where).stdout)} == photos
    table = csv.DictReader(io.StringIO(run_wildhash("list", "--format", "csv", *where).stdout))
    assert {row["path"] for row in table} == photos
    assert set(run_wildhash("list", "--format", "paths0", *where).stdout.split("\0")) == {*photos, ""}
    assert set(run_wildhash("list", "--format", "paths", *where).stdout.splitlines()) < photos
    shown = run_wildhash("list", *where).stdout
    assert "\x1b" not in shown and len(shown.splitlines()) == 5


def test_info_and_model_list(run_wildhash, bundle, filled):
    facts = json.loads(run_wildhash("info", "--format", "json").stdout)
    assert (facts["files"], facts["observations"], facts["model"]) == (2, 2, bundle.name)
    assert bundle.name in run_wildhash("info").stdout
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
