"""Whole processes that are killed, run out of disk, or meet one another."""

import multiprocessing
import random
import resource
import shutil
import subprocess
import sys
import time

import pytest

from wildhash import Filter, WildhashError


@pytest.fixture
def command(library, tiny, tmp_path):
    return [sys.executable, "-m", "wildhash", "add", tmp_path / "card", "--model", tiny.folder]


@pytest.fixture
def make_card(make_photo, tmp_path):
    def make(count):
        """Bursts of two frames."""
        times = (f"2024:05:01 {seed // 120:02}:{seed // 2 % 60:02}:0{seed % 2}" for seed in range(count))
        return [make_photo(tmp_path / f"card/{seed:04}.jpg", seed, taken, (64, 48)) for seed, taken in enumerate(times)]

    return make


def paths_in(library):
    try:
        return [row.path for row in library.list()]
    except WildhashError as error:
        assert "no library" in str(error)
        return []


def assert_complete(library, photos):
    assert paths_in(library) == photos
    assert sorted(hit.path for hit in library.search("anything", k=10_000, every_frame=True)) == photos
    assert {hit.frames for hit in library.search("anything", k=10_000)} == {2}
    for photo in photos[:: len(photos) // 4]:
        assert library.search(like=photo, k=1)[0].path == photo
    assert {finding.status for finding in library.check()} == {"ok"}


def test_two_adds_at_once_double_nothing(library, command, make_card):
    photos = make_card(40)
    adds = [subprocess.Popen([*command, "--library", library.folder], stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [add.wait() for add in adds] == [0, 0]
    assert_complete(library, photos)


def test_file_size_limit_stops_plainly_and_resumes(library, command, make_card, run_wildhash):
    photos = make_card(200)
    library.add(photos[0])

    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    stopped = run_wildhash(*command[3:], "--library", library.folder, status=1, preexec_fn=no_room)
    assert "is full" in stopped.stderr
    assert library.search(like=photos[0], k=1)[0].path == photos[0]
    library.add(photos[0].parent)
    assert_complete(library, photos)


@pytest.mark.parametrize(
    "kilobytes", [200, *(pytest.param(size, marks=pytest.mark.slow) for size in (160, 180, 260, 320))]
)
def test_disk_that_fills_leaves_a_library_that_opens_and_resumes(library, command, make_card, tmp_path, kilobytes):
    (tmp_path / "disk").mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o size={kilobytes}k none disk"
    if not shutil.which("unshare") or subprocess.run([*private, mount], cwd=tmp_path, capture_output=True).returncode:
        pytest.skip("a small disk needs an unprivileged mount namespace")
    photos = make_card(300)
    library.add(photos[:2])
    script = f"""{mount}; cp library/* disk; export WILDHASH_LIBRARY=disk
        if "$@"; then exit 9; fi
        cat /dev/zero > disk/filler || "$1" -m wildhash search owl --hours 0-1 -k 1 --format paths
        rm disk/filler library/*; cp disk/* library"""
    run = subprocess.run([*private, script, "sh", *command], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, "is full" in run.stderr, run.stdout.endswith(".jpg\n")) == (0, True, True), run.stderr
    library.close()
    assert library.add(photos[0].parent).unchanged >= 2
    assert_complete(library, photos)


@pytest.fixture
def start_add(library, tiny, tmp_path):
    """Start an `add` that commits all the time, in a process that has no imports to wait for."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["wildhash.library", "wildhash.ingest.add", "wildhash.ingest.lock", "onnxruntime"])
    code = f"""
import wildhash, wildhash.ingest.workers
wildhash.ingest.workers._COMMIT_EVERY_S = 0.002
wildhash.Library({str(library.folder)!r}, {str(tiny.folder)!r}).add({str(tmp_path / "card")!r})"""

    def start():
        (process := context.Process(target=exec, args=(code, {}))).start()
        return process

    return start


def test_search_sees_whole_commits_while_another_process_adds(library, make_card, start_add):
    photos = make_card(300)
    library.add(photos[0])
    add, counts = start_add(), [1]
    while add.is_alive():
        hits = library.search("owl", 1000, Filter(months=5))
        counts.append(sum(hit.frames for hit in hits))
        assert counts[-1] >= counts[-2] and len({hit.burst for hit in hits}) == len(hits)
        time.sleep(0.01)
    assert add.exitcode == 0
    assert_complete(library, photos)


@pytest.mark.parametrize("kills", [5, pytest.param(200, marks=pytest.mark.slow)])
def test_kills_at_random_moments_lose_and_double_nothing(library, make_card, start_add, kills):
    photos, moments = make_card(60), random.Random(0)
    for _ in range(2):  # The first also starts the server.
        shutil.rmtree(library.folder, ignore_errors=True)
        began = time.monotonic()
        start_add().join()
        whole_run_s = time.monotonic() - began
    kept, killed, midway = photos, 0, 0
    while killed < kills:
        if len(kept) == len(photos):
            assert library.add(photos[0].parent).unchanged == len(photos)
            assert_complete(library, photos)
            shutil.rmtree(library.folder)
            kept = []
        add = start_add()
        add.join(moments.uniform(0, whole_run_s * 0.7))
        add.kill()
        add.join()
        assert add.exitcode in (0, -9)
        library.close()
        now = paths_in(library)
        assert set(now) >= set(kept) and len(set(now)) == len(now)
        assert not now or sorted(hit.path for hit in library.search("owl", 1000, every_frame=True)) == now
        kept, killed, midway = now, killed + (add.exitcode == -9), midway + (len(kept) < len(now) < len(photos))
    print(f"{midway} of {kills} kills came after some of their run's commits")
    assert library.add(photos[0].parent).unchanged == len(kept)
    assert_complete(library, photos)
