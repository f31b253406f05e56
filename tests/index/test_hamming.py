import copy
import multiprocessing
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import wildhash
from wildhash.errors import WildhashError
from wildhash.index import HammingIndex, IndexFileError, clusters, snapshot, use_kernel

ONES = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).sum(axis=1, dtype=np.uint8)


def random_codes(count, size=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (count, size), np.uint8)


def clustered_codes(count, kinds=200, seed=0):
    """Each code is one of a few kinds, with an eighth of its bits flipped."""
    noise = random_codes(count, seed=seed + 1) & random_codes(count, seed=seed + 2) & random_codes(count, seed=seed + 3)
    return random_codes(kinds, seed=seed)[np.arange(count) % kinds] ^ noise


def assert_exact(index, codes, queries, k, live=None, **options):
    candidates = np.arange(len(codes)) if live is None else np.flatnonzero(live)
    for query, *row in zip(queries, *index.search(queries, k, **options), strict=True):
        distances = ONES[codes ^ query].sum(axis=1, dtype=np.int32)
        ids = candidates[np.argsort(distances[candidates], kind="stable")[:k]]
        np.testing.assert_array_equal(row, [distances[ids], ids])


@pytest.fixture(scope="module")
def large():
    codes = clustered_codes(70_000)
    return HammingIndex(codes), codes


def test_the_public_name_searches():
    codes = random_codes(100)
    distances, ids = wildhash.HammingIndex(codes).search(codes[:3], k=50)
    assert (distances.shape, distances.dtype, ids.shape, ids.dtype) == ((3, 50), np.int32, (3, 50), np.int64)
    assert ids[:, 0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("count", "queries", "k", "shape"), [(0, 2, 5, (2, 0)), (3, 2, 10**30, (2, 3)), (9, 0, 5, (0, 5))]
)
def test_results_have_no_filler(count, queries, k, shape):
    distances, ids = HammingIndex(random_codes(count)).search(random_codes(queries), k)
    assert distances.shape == ids.shape == shape


def test_ties_break_by_id_however_many_there_are():
    codes = np.repeat(random_codes(3), 30_000, axis=0)[np.random.default_rng(0).permutation(90_000)]
    index = HammingIndex(codes)
    assert index.clusters
    assert_exact(index, codes, codes[:2], 50)
    assert_exact(index, codes, codes[:1], 40_000)


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(st.integers(1, 40), st.sampled_from([1, 2, -1]), st.sampled_from([1, 3, -2]), st.sampled_from("CF"))
def test_arrays_need_not_be_contiguous_or_writable(size, row_step, column_step, order):
    whole = np.asarray(random_codes(60, size * abs(column_step)), order=order)
    whole.flags.writeable = False
    codes = whole[::row_step, ::column_step]
    index = HammingIndex(codes[:20])
    index.add(codes[20:])
    live = np.arange(len(codes)) % 3 > 0
    assert_exact(index, codes, codes[::7], 9, live, allowed=np.repeat(np.packbits(live, bitorder="little"), 2)[::2])


def test_the_codes_are_copied():
    codes = random_codes(10)
    index, first = HammingIndex(codes), codes[:1].copy()
    codes[:] = 0
    assert index.search(first, 1)[0] == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda index: HammingIndex(np.zeros((4, 8), np.float32)), r"uint8 .* not float32 of shape \[4, 8\]"),
        (lambda index: HammingIndex(np.zeros((4, 8), bool)), "packbits"),
        (lambda index: HammingIndex([[1, 2]]), "not list"),
        (lambda index: HammingIndex(np.zeros((4, 0), np.uint8)), "1 to 8000 bytes"),
        (lambda index: HammingIndex(np.zeros((1, 8001), np.uint8)), "1 to 8000 bytes"),
        (lambda index: index.add(random_codes(2, 16)), r"shape \[n, 32\]"),
        (lambda index: index.search(random_codes(1)[0], 5), r"code\[None\]"),
        (lambda index: index.search(random_codes(1, 33), 5), r"queries .* \[n, 32\]"),
        (lambda index: index.search(random_codes(1), -1), "k must be at least 0"),
        (lambda index: index.search(random_codes(1), 2.5), "k must be an integer"),
        (lambda index: index.search(random_codes(1), 5, threads=0), "threads must be at least 1"),
        (lambda index: index.search(random_codes(1), 5, np.ones(10, bool)), 'bitorder="little"'),
        (lambda index: index.shortlist(np.ones(32), 5), r"logits .* \[256\]"),
        (lambda index: index.shortlist(np.full(256, np.nan), 5), "finite"),
        (lambda index: index.remove([10]), "below 10"),
        (lambda index: index.remove([-1]), "at least 0"),
        (lambda index: index.remove(np.ones(10, bool)), "integers"),
        (lambda index: index.save("unused", tag=bytes(33)), "at most 32 bytes"),
        (lambda index: use_kernel("sve"), "Choose from: .*portable"),
    ],
)
def test_a_wrong_argument_is_named(call, message):
    index = HammingIndex(random_codes(10))
    with pytest.raises(WildhashError, match=message) as raised:
        call(index)
    assert isinstance(raised.value, ValueError)
    assert len(index) == 10


def test_clustering_turns_itself_on_only_where_it_can_help(large):
    assert large[0].clusters > 0
    assert large[0].nbytes <= 40 * len(large[0])
    assert HammingIndex(large[1][:10_000]).clusters == 0
    flat = HammingIndex(random_codes(70_000))
    assert flat.clusters == 0
    assert flat.nbytes < 35 * len(flat)


@pytest.mark.parametrize("k", [1, 50, 1000])
@pytest.mark.parametrize("share", [1, 0.5, 0.002])
def test_a_clustered_index_is_exact(large, k, share):
    index, codes = large
    live = np.random.default_rng(0).random(len(codes)) < share
    queries = np.concatenate([codes[:1], codes[1:2] ^ random_codes(1, seed=8) & 0x77, random_codes(1, seed=9)])
    assert_exact(index, codes, queries, k, live, allowed=np.packbits(live, bitorder="little"))


def test_additions_and_removals_keep_the_clusters(large):
    index, codes = copy.deepcopy(large[0]), np.concatenate([large[1], clustered_codes(20_000, 20, seed=7)])
    live = np.arange(len(codes)) % 50 > 0
    with mock.patch.object(clusters, "worthwhile", side_effect=AssertionError("clustered afresh")):
        index.add(codes[70_000:])
        index.remove(np.flatnonzero(~live))
    assert index.clusters > large[0].clusters
    assert len(index) == live.sum()
    assert index.nbytes <= 40 * len(index)
    assert_exact(index, codes, codes[[0, 1, -1]], 100, live)


def test_an_index_that_grows_from_nothing_becomes_clustered():
    codes, index = clustered_codes(90_000), HammingIndex(random_codes(0))
    for part in np.array_split(codes, 30):
        index.add(part)
    assert index.clusters
    assert_exact(index, codes, codes[[0, -1]], 20)


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.tuples(st.sampled_from(["add", "add", "remove", "reopen"]), st.integers(0, 90)), max_size=14),
    st.integers(1, 9),
)
def test_any_history_of_changes_is_searched_exactly(tmp_path_factory, steps, size):
    path, random = tmp_path_factory.mktemp("history") / "index", np.random.default_rng(size)
    small = {"worthwhile": lambda codes: len(codes) > 60, "centre_count": lambda count, share=1: 16 * (share > 0.3)}
    codes, live = random_codes(0, size), np.ones(0, bool)
    index = HammingIndex(codes)
    with mock.patch.multiple(clusters, **small), mock.patch.object(snapshot, "FEW_CHANGES", 40), mock.patch("os.fsync"):
        for step, count in steps:
            if step == "add":
                added = random.integers(0, 256, (count, size), np.uint8)
                index.add(added)
                codes, live = np.concatenate([codes, added]), np.append(live, np.ones(count, bool))
            elif step == "remove" and len(codes):
                ids = random.integers(len(codes), size=count)  # with repeats, and some that are gone already
                index.remove(ids)
                live[ids] = False
            else:
                index.save(path)
                index = HammingIndex.open(path)
            assert (len(index), index.next_id) == (live.sum(), len(codes))
            assert_exact(index, codes, random_codes(2, size), 30, live)
            assert sorted(index.shortlist(np.ones(8 * size), 10_000)) == np.flatnonzero(live).tolist()


def test_shortlist_follows_the_asymmetric_score():
    codes, logits = random_codes(5000), np.random.default_rng(0).standard_normal(256)
    best = np.argsort(-(np.unpackbits(codes, axis=1) @ logits))
    ids = HammingIndex(codes).shortlist(logits, 200)
    assert set(best[:150]) <= set(ids) <= set(best[:260])


def test_shortlist_of_a_clustered_index_finds_the_best(large):
    index, codes = large
    logits = np.unpackbits(codes[0]) + np.random.default_rng(0).normal(-0.5, 1, 256)
    assert set(np.argsort(-(np.unpackbits(codes, axis=1) @ logits))[:100]) <= set(index.shortlist(logits, 200))


def test_shortlist_is_full_when_the_filter_allows_only_far_codes(large):
    index, codes = large
    farthest = index.search(~codes[:1], 300)[1][0]
    allowed = np.packbits(np.isin(np.arange(len(codes)), farthest), bitorder="little")
    ids = index.shortlist(np.unpackbits(codes[0]) - 0.5, 250, allowed)
    assert len(set(ids) & set(farthest)) == 250


def test_searches_run_while_the_index_changes(large):
    index, codes, done = copy.deepcopy(large[0]), large[1], threading.Event()

    def search():
        while not done.is_set():
            assert index.search(codes[:2], 5)[1][:, 0].tolist() == [0, 1]

    with ThreadPoolExecutor() as pool:
        searches = [pool.submit(search) for _ in range(2)]
        try:
            for seed in range(10):
                index.add(random_codes(2000, seed=seed))
                index.remove([100 + seed])
        finally:
            done.set()
    assert [search.result() for search in searches] == [None, None]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_can_search_on_threads(large):
    index, codes = large
    index.search(codes[:64], 5, threads=3)
    child = multiprocessing.get_context("fork").Process(
        target=assert_exact, args=(index, codes, codes[:2], 5), kwargs={"threads": 3}, daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_an_index_can_be_pickled():
    codes = random_codes(50)
    index = HammingIndex(codes)
    index.remove([3])
    assert_exact(pickle.loads(pickle.dumps(index)), codes, codes[:5], 4, np.arange(50) != 3)


def test_a_saved_index_comes_back_with_its_tag(large, tmp_path):
    index, codes = large
    path = tmp_path / "Río 观察 \udcff"
    index.save(path, tag=b"\0season\0")
    opened = HammingIndex.open(path)
    assert (opened.tag, len(opened), opened.bits, opened.clusters) == (b"\0season\0", 70_000, 256, index.clusters)
    assert list(tmp_path.iterdir()) == [path]
    assert_exact(opened, codes, codes[:2], 50)


def test_changing_an_opened_index_copies_nothing_and_leaves_its_file(large, tmp_path):
    large[0].save(tmp_path / "index")
    before, index = (tmp_path / "index").read_bytes(), HammingIndex.open(tmp_path / "index")
    with mock.patch.object(snapshot.Snapshot, "merged", side_effect=AssertionError("copied")):
        index.add(random_codes(20_000))
        index.remove(range(1000))
    assert len(index) == 89_000
    assert (tmp_path / "index").read_bytes() == before


def test_saving_over_a_file_does_not_disturb_its_readers(tmp_path):
    codes = random_codes(5000)
    HammingIndex(codes).save(tmp_path / "index")
    reader = HammingIndex.open(tmp_path / "index")
    HammingIndex(codes[:1]).save(tmp_path / "index")
    assert_exact(reader, codes, codes[-2:], 3)


def test_a_failed_save_keeps_the_old_file(tmp_path):
    HammingIndex(random_codes(5)).save(tmp_path / "index")
    full = mock.patch("os.fsync", side_effect=OSError(28, "No space left on device"))
    with full, pytest.raises(WildhashError, match="No space left"):
        HammingIndex(random_codes(9)).save(tmp_path / "index")
    assert [len(HammingIndex.open(path)) for path in tmp_path.iterdir()] == [5]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path, file: path.unlink(), "No such file"),
        (lambda path, file: (path.unlink(), path.mkdir()), "Is a directory"),
        (lambda path, file: path.write_bytes(b""), "cut short"),
        (lambda path, file: path.write_bytes(file[:-1]), "cut short"),
        (lambda path, file: path.write_bytes(file[:2000] + bytes(64) + file[2064:]), "damaged"),
        (lambda path, file: path.write_bytes(file[:8] + b"\7" + file[9:]), "another version"),
        (lambda path, file: path.write_text("species,count\n"), "not a wildhash index"),
    ],
)
def test_a_spoilt_file_is_refused_with_the_cause(tmp_path, spoil, cause):
    path = tmp_path / "index"
    HammingIndex(random_codes(100)).save(path)
    spoil(path, path.read_bytes())
    with pytest.raises(IndexFileError, match=f"{cause}.*Build it again"):
        HammingIndex.open(path)


def test_damage_deep_in_a_large_file_is_found_when_it_is_read(tmp_path):
    path, codes = tmp_path / "index", random_codes(9000, 8000)
    with mock.patch("os.fsync"):
        HammingIndex(codes).save(path)
    assert HammingIndex.open(path).search(codes[-1:], 1)[1] == 8999
    with path.open("r+b") as file:
        file.seek(60_000_000)
        file.write(b"heron")
    index = HammingIndex.open(path)
    for use in index.verify, lambda: index.search(codes[:1], 1), lambda: index.shortlist(np.ones(64_000), 1):
        with pytest.raises(IndexFileError, match="damaged"):
            use()


@pytest.mark.slow
def test_ten_million_clustered_codes_are_searched_exactly():
    codes = clustered_codes(10_000_000, kinds=5000)
    index = HammingIndex(codes)
    assert index.clusters
    assert index.nbytes <= 40 * len(codes)
    assert_exact(index, codes, codes[-1:], 1000)


@pytest.mark.slow
def test_a_hundred_million_codes_are_searched_exactly(tmp_path):
    """Their 3.2 GB run past what a signed 32-bit offset can reach."""
    if os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") < 12e9:
        pytest.skip("needs 12 GB of memory")
    words = np.random.default_rng(0).integers(0, 2**64, (100_000_000, 4), np.uint64)
    codes = words.view(np.uint8)
    HammingIndex(codes).save(tmp_path / "index")
    (distances,), (ids,) = HammingIndex.open(tmp_path / "index").search(codes[-1:], 1000)
    (tmp_path / "index").unlink()
    counts = (np.bitwise_count(part ^ words[-1]) for part in np.split(words, 1000))
    everything = np.concatenate([sum(part.T.astype(np.int16)) for part in counts])
    near = np.flatnonzero(everything <= distances[-1])
    np.testing.assert_array_equal(ids, near[np.argsort(everything[near], kind="stable")[:1000]])
    np.testing.assert_array_equal(distances, everything[ids])
