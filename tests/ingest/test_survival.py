"""Whole processes that are killed, run out of disk, or meet one another."""

import random
import resource
import subprocess
import sys
import time

import pytest

from wildhash import WildhashError


def start_add(library, *arguments):
    command = [sys.executable, "-m", "wildhash", "add", "--library", library.folder, *arguments]
    return subprocess.Popen(command, stderr=subprocess.DEVNULL)


def paths_in(library):
    try:
        return [row.path for row in library.list()]
    except WildhashError as error:
        assert "no library" in str(error)
        return []


def assert_complete(library, photos):
    assert paths_in(library) == sorted(photos)
    assert sorted(hit.path for hit in library.search("anything", k=10_000)) == sorted(photos)
    assert library.search(like=photos[-1], k=1)[0].path == photos[-1]


def test_two_adds_at_once_double_nothing(library, make_photo, tmp_path):
    photos = [make_photo(tmp_path / f"card/{seed}.jpg", seed) for seed in range(4)]
    adds = [start_add(library, tmp_path / "card") for _ in range(2)]
    assert [add.wait() for add in adds] == [0, 0]
    assert_complete(library, photos)


def test_full_disk_stops_plainly_and_resumes(library, make_photo, run_wildhash, tmp_path):
    first = make_photo(tmp_path / "card/000.jpg")
    library.add(first)
    photos = [first, *(make_photo(tmp_path / f"card/{number}.jpg") for number in range(100, 200))]
    photos.append(make_photo(tmp_path / "card/last.jpg", 1))

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (60_000, 60_000))

    stopped = run_wildhash("add", tmp_path / "card", "--library", library.folder, status=1, preexec_fn=no_room)
    assert "is full" in stopped.stderr
    assert library.search(like=first, k=1)[0].path == first
    library.add(tmp_path / "card")
    assert_complete(library, photos)


@pytest.mark.slow
def test_kills_during_add_lose_nothing_committed(library, make_photo, tmp_path):
    photos = [make_photo(tmp_path / f"card/{seed:03}.jpg", seed) for seed in range(200)]
    moments, kept = random.Random(0), []
    for round_ in range(8):
        add = start_add(library, tmp_path / "card")
        # Every other round waits for a commit first, so that work is at stake however slow the machine.
        while round_ % 2 and add.poll() is None and len(paths_in(library)) == len(kept):
            time.sleep(0.05)
        time.sleep(moments.uniform(0, 1))
        add.kill()
        add.wait()
        now = paths_in(library)
        assert set(now) >= set(kept) and len(set(now)) == len(now)
        kept = now
    assert library.add(tmp_path / "card").unchanged == len(kept) > 0
    assert_complete(library, photos)
