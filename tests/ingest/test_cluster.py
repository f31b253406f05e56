"""`add` on a real Dask scheduler with two worker processes, all on loopback."""

import os
import shutil
import signal
import socket
import threading
from pathlib import Path

import pytest
from PIL import Image
from sounds import OWL, chorus, write_sound, write_video

from wildhash import Library, WildhashError
from wildhash.catalog import Stamp
from wildhash.ingest import cluster as cluster_module
from wildhash.ingest.plan import Job
from wildhash.ingest.report import Reporter
from wildhash.model import Bundle

distributed = pytest.importorskip("distributed", reason="needs the cluster extra")


@pytest.fixture(scope="module")
def cluster():
    scheduler = {"dashboard": False, "allowed_failures": 1}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs=scheduler
    ) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def card(tmp_path_factory, make_photo):
    folder = tmp_path_factory.mktemp("card")
    for seed in range(150):
        make_photo(folder / f"{seed:04}.jpg", seed, f"2024:05:01 10:{seed // 3:02}:0{seed % 3}", (64, 48))
    shutil.copy(folder / "0007.jpg", folder / "copy.jpg")
    (folder / "broken.jpg").write_bytes(b"not a photo")
    write_sound(folder / "night.wav", chorus(8, [(OWL, 2, 4)]))
    write_video(folder / "clip.mp4", [Image.new("RGB", (64, 48), (90 * n, 99, 0)) for n in range(3)], chorus(3))
    return folder


def everything(library, card):
    searches = [library.search(text, 1000, every_frame=True) for text in ("heron", "tawny owl")]
    return [*searches, library.search(like=card / "0007.jpg", k=1000), list(library.list()), library.thumbnail(5)]


def job(path):
    return Job(str(path), Stamp.of(Path(path).stat()), None, frozenset())


def test_a_library_built_while_a_worker_is_killed_equals_a_local_one(
    cluster, card, tiny, tones, encodings, private_home, tmp_path
):
    doomed = [cluster.workers[0].pid]

    def kill(label, done, total):
        if label == "Indexing" and done and doomed:
            os.kill(doomed.pop(), signal.SIGKILL)

    with (
        Library(tmp_path / "a", tiny, kill, tones.folder) as remote,
        Library(tmp_path / "b", tiny, None, tones.folder) as local,
    ):
        report = remote.add(card, cluster=cluster.scheduler_address)
        assert (doomed, encodings) == ([], [])
        assert report == local.add(card)
        assert (report.added, report.failed, report.windows, report.frames > 0) == (153, 1, 11, True)
        assert everything(remote, card) == everything(local, card)


def test_the_command_moves_a_library_to_another_bundle(cluster, card, tiny, make_bundle, run_wildhash, tmp_path):
    other, files = make_bundle("other", tower=1), [card / "0001.jpg", card / "0100.jpg"]
    with Library(tmp_path / "a", tiny) as moved, Library(tmp_path / "b", other) as local:
        moved.add(files)
        local.add(files)
        wanted = local.search("heron")
    arguments = ["--library", tmp_path / "a", "--model", other.folder, "--cluster", cluster.scheduler_address]
    assert "2 re-encoded" in run_wildhash("add", "--reencode", *arguments).stderr
    with Library(tmp_path / "a") as moved:
        assert moved.search("heron") == wanted


def test_a_file_that_kills_workers_is_named_and_the_rest_are_done(cluster, card, tiny):
    def work(name, bundle, bridge):
        return os._exit(1) if name == "0001" else name

    tasks = [(job(card / f"{name}.jpg"), name) for name in ("0000", "0001", "0002")]
    with cluster_module.connected(cluster.scheduler_address, reporter := Reporter()) as workers:
        assert [result for _, result in workers.results(work, tasks, tiny)] == ["0000", "0002"]
    assert [problem.path.name for problem in reporter.report.problems] == ["0001.jpg"]


def test_a_worker_that_cannot_see_the_files_is_an_error_but_a_file_that_has_gone_is_not(
    cluster, tiny, make_photo, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)  # A relative path leads elsewhere on the workers.
    tasks = [(job(make_photo(Path("a.jpg"))), 1)]
    with cluster_module.connected(cluster.scheduler_address, Reporter()) as workers:
        with pytest.raises(WildhashError, match="same path on every worker"):
            list(workers.results(lambda *_: os.getpid(), tasks, tiny))
        Path("a.jpg").unlink()
        assert list(workers.results(lambda *_: os.getpid(), tasks, tiny)) == [(1, os.getpid())]


def test_a_worker_without_the_bundle_is_an_error(cluster, card, tiny, private_home, tmp_path):
    bundle = Bundle(shutil.copytree(tiny.folder, tmp_path / "bundle"))
    (bundle.folder / "bundle.json").unlink()
    with Library(tmp_path / "a", bundle) as library, pytest.raises(WildhashError, match="a worker lacks the bundle"):
        library.add(card / "0001.jpg", cluster=cluster.scheduler_address)


def test_a_scheduler_that_stops_is_an_error(library, tiny, card):
    with distributed.LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty:
        stop = threading.Timer(0.5, empty.close)
        waiting = Library(library.folder, tiny, lambda label, *_: label == "Indexing" and stop.start())
        with waiting, pytest.raises(WildhashError, match="the cluster failed"):
            waiting.add(card / "0001.jpg", cluster=empty.scheduler_address)
        stop.join()


def test_an_address_with_no_scheduler_makes_no_library(library, card, monkeypatch):
    monkeypatch.setattr(cluster_module, "_CONNECT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(WildhashError, match="no Dask scheduler answers"):
            library.add(card, cluster=f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    with pytest.raises(WildhashError, match="address is empty"):
        library.add(card, cluster=" ")
    assert not library.folder.exists()
