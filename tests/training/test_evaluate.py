import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wildhash.errors import WildhashError
from wildhash_training.metrics import average_precisions, bit_balance, mean_average_precision, top_scores


def test_every_measure_comes_in_three_modes_as_a_table_json_and_a_plot(
    adapter, invoke, manifest, small_siglip, tmp_path
):
    (tmp_path / "queries.csv").write_text("Query\na fox at night\nheron in flight\n")
    free_text = "--queries", tmp_path / "queries.csv", "--baseline", small_siglip
    table = invoke("evaluate", adapter, "--data", manifest, "--out", tmp_path, *free_text)
    report = json.loads((tmp_path / "evaluation.json").read_text())
    rows = {(row["measure"], row["subset"]): row for row in report["rows"]}
    assert rows["mAP@1000", "seen, lineage+common"]["cases"] == 7
    assert rows["mAP@1000", "unseen, scientific"]["cases"] == 1
    assert rows["mAP@1000 by supercategory", "Aves"]["cases"] == 5
    assert rows["zero-shot accuracy", "seen"]["cases"] == 42
    assert rows["1-shot accuracy", "seen"]["cases"] == rows["5-shot accuracy", "seen"]["cases"] == 5
    for mode in ("continuous", "codes", "reranked"):
        assert rows["5-shot accuracy", "seen"][mode] > 90 and rows["zero-shot accuracy", "seen"][mode] > 90
        assert all(0 <= row[mode] <= 100 for row in rows.values())
    assert {subset for measure, subset in rows if measure == "mAP@1000 on 58 photos"} == {"clean", "blur", "occlusion"}
    assert "top 10 kept" in table and "reranked" in table
    assert report["bit_balance"]["independent_bits"] > 2
    assert (tmp_path / "evaluation.png").read_bytes().startswith(b"\x89PNG")


def test_photos_meant_for_training_are_not_scored(adapter, evaluate, manifest, tmp_path):
    (tmp_path / "train.csv").write_text(f"path,name,split\n{manifest.parent}/raven/0.jpg,raven,train\n")
    with pytest.raises(WildhashError, match="is for training"):
        evaluate(adapter, data=tmp_path / "train.csv")


def test_ties_cannot_flatter():
    labels = np.repeat(np.arange(20), 10)  # sorted by species, as data sets are
    hits = top_scores(np.zeros((1, 200)), 1000)
    assert mean_average_precision(labels[hits] == 0, [10]) < 20


def test_a_short_list_is_not_rewarded():
    assert average_precisions([[True, False]], [4]) == [25]
    assert average_precisions([[True] * 1200], [5000]) == [100]


@given(st.lists(st.booleans(), min_size=1, max_size=40), st.integers(0, 5))
def test_average_precision_is_its_definition(hits, missed):
    precisions = [sum(hits[: rank + 1]) / (rank + 1) for rank, hit in enumerate(hits) if hit]
    relevant = sum(hits) + missed
    assert average_precisions([hits], [relevant])[0] == pytest.approx(100 * sum(precisions) / max(relevant, 1))


def test_bit_balance_tells_spread_codes_from_collapsed_ones():
    spread = bit_balance(np.random.default_rng(0).normal(size=(4000, 32)))
    collapsed = bit_balance(np.ones((100, 32)))
    assert spread["independent_bits"] > 30 and spread["stuck_bits"] == 0
    assert collapsed["independent_bits"] == 0 and collapsed["stuck_bits"] == 32
