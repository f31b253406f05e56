import numpy as np
import pytest

from wildhash.index import ArgumentError, rerank, shortlist_size

QUERY = np.array([1.0, 10.0, 100.0])


def stored(*rows):
    return np.array([np.int8(values).tobytes() + np.float32([scale, 7]).tobytes() for values, scale in rows])[
        :, None
    ].view(np.uint8)


ROWS = stored(([1, 2, 3], 1), ([-128, 0, 127], 0.5), ([0, 0, 1], -2))


def test_a_score_is_the_scale_times_the_dot_product():
    scores = rerank(QUERY, ROWS, [2, 0, 1, 0])
    assert (scores.dtype, scores.tolist()) == (np.float32, [-200, 321, 6286, 321])


def test_rows_may_be_mapped_strided_or_absent(tmp_path):
    ROWS.tofile(tmp_path / "rows")
    assert rerank(QUERY, np.memmap(tmp_path / "rows", mode="r", shape=ROWS.shape), [1]) == 6286
    assert rerank(QUERY, ROWS[::-2], [0, 1]).tolist() == [-200, 321]
    assert rerank(QUERY, ROWS[:0], []).shape == (0,)


def test_a_score_does_not_depend_on_threads_or_on_its_neighbours():
    random = np.random.default_rng(0)
    rows = stored(*((random.integers(-127, 128, 768), 0.01) for _ in range(50)))
    query, ids = random.standard_normal(768), random.integers(50, size=9000)
    np.testing.assert_array_equal(rerank(query, rows, ids, threads=3), rerank(query, rows, range(50))[ids])


@pytest.mark.parametrize(
    ("query", "rows", "ids", "message"),
    [
        (QUERY, ROWS, [3], "below 3"),
        (QUERY, ROWS, [-1], "at least 0"),
        (QUERY, ROWS, [0.5], "integers"),
        (QUERY[:2], ROWS, [0], r"query .* \[3\]"),
        (QUERY, ROWS.view(np.int8), [0], "rows must be a uint8"),
    ],
)
def test_a_wrong_argument_is_named(query, rows, ids, message):
    with pytest.raises(ArgumentError, match=message):
        rerank(query, rows, ids)


def test_a_small_library_is_reranked_whole():
    assert [shortlist_size(10, n) for n in (0, 3, 8000)] == [0, 3, 8000]


@pytest.mark.parametrize("k", [1, 10, 1000, 50_000])
def test_the_shortlist_holds_k_and_grows_with_the_library(k):
    sizes = [shortlist_size(k, n) for n in (10**5, 10**6, 10**7, 10**8)]
    assert sizes == sorted(sizes)
    assert k <= sizes[0] < sizes[-1] < 10**8 / 100
