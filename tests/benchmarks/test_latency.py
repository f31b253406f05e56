"""`bench latency`, `compare`, `report` and `peers`, on tiny bundles. Nothing depends on how long anything takes."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from wildhash.errors import WildhashError
from wildhash_benchmarks import device
from wildhash_benchmarks.trial import STAGES

SMALL = ["--size", 2000, "--queries", 3, "--starts", 1]


def test_a_run_is_split_into_stages_and_can_be_compared_and_plotted(run_bench, tiny, home_before, monkeypatch):
    monkeypatch.setattr(device, "free_bytes", lambda: 10**9)
    said = run_bench("latency", "--model", tiny.folder, *SMALL, "--size", 10**7, "--out", "a.json").output
    assert all(words in said for words in ("Left out tflite", "Left out the float ONNX", "GB of memory", "p99"))
    rows = (run := json.loads(Path("a.json").read_text()))["rows"]
    assert [(row["search"], row["state"], row["k"]) for row in rows] == [
        (search, *state) for search in ("codes", "float32") for state in (("cold", 50), ("warm", 50), ("warm", 100))
    ]
    for row in rows:
        assert 0 < row["p50"] <= row["p95"] <= row["p99"]
        idle = {stage for stage in (*STAGES, "other") if row["stages"][stage]["p50"] <= 0}
        assert idle == (set() if row["search"] == "codes" else {"rerank"})
    assert rows[0]["bytes_scanned"] < 45 < 4 * 64 <= rows[3]["bytes_scanned"]
    assert ([path.name for path in Path().iterdir()], home_before()) == (["a.json"], True)

    run["rows"] = [row | {"p50": row["p50"] / 4} for row in rows[1:]]
    Path("b.json").write_text(json.dumps(run | {"machine": run["machine"] | {"device": "<b>Pi</b>"}}))
    compared = run_bench("compare", "a.json", "b.json")
    assert [line.split()[-3:] for line in compared.stdout.splitlines()[-5:]] == [["4", "1", "1"]] * 5
    assert "1 row that only one run has" in compared.stderr
    pytest.importorskip("matplotlib")
    run_bench("report", "b.json")
    assert all(part in Path("b.html").read_text() for part in ("<svg", "&lt;b&gt;Pi", "Left out tflite"))


@pytest.fixture
def home_before(private_home):
    """Says whether the user's home is as it was."""
    before = sorted(private_home.iterdir())
    return lambda: sorted(private_home.iterdir()) == before


def test_bad_arguments_are_refused_before_the_run(run_bench, tiny, make_bundle):
    Path("a.json").write_text("[1]")
    for arguments, reason in (
        (["latency", "--out", "a.json"], "exists"),
        (["latency", "--out", "nowhere/a.json"], "no folder"),
        (["latency", "--model", tiny.folder, "--model", make_bundle("other", heads=1).folder], "different codes"),
        (["compare", "a.json", "a.json"], "is not the JSON"),
    ):
        with pytest.raises(WildhashError, match=reason):
            run_bench(*arguments)


def test_latency_and_energy_import_nothing_from_an_extra():
    code = "import sys, wildhash_benchmarks.cli, wildhash_benchmarks.trial; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"apsw", "faiss", "matplotlib", "psutil", "scipy", "torch", "usearch"}.intersection(loaded)


def test_a_pi_tells_its_model_governor_heat_and_throttling(sysfs, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert device.condition() == {"celsius": None, "throttling": None}
    sysfs("firmware/devicetree/base", model="Raspberry Pi 4 Model B\0")
    sysfs("devices/system/cpu/cpu0/cpufreq", scaling_governor="ondemand")
    sysfs("class/thermal/thermal_zone0", temp=81500)
    sysfs("devices/platform/soc/soc:firmware", get_throttled="50004")
    assert (device.describe()["device"], device.describe()["governor"]) == ("Raspberry Pi 4 Model B", "ondemand")
    assert device.condition() == {"celsius": 81.5, "throttling": "throttled, under-voltage earlier"}


def test_peers_times_each_stack(run_bench, tiny):
    pytest.importorskip("faiss")
    arguments = ["peers", "--model", tiny.folder, "--size", 1000, "--count", 2, "--seconds", 0, "--format", "json"]
    rows = json.loads(run_bench(*arguments, "--baseline", tiny.folder).stdout)["rows"]
    stacks = ["wildhash", "float ONNX", "wildhash", "float ONNX + NumPy", "float ONNX + FAISS"]
    assert [row["stack"] for row in rows] == stacks
    assert rows[3]["ratio"] == pytest.approx(rows[3]["ms"] / rows[2]["ms"])
    with pytest.raises(WildhashError, match="no peer"):
        run_bench(*arguments)
