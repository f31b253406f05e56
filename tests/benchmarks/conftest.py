import pytest
from click.testing import CliRunner

from wildhash_benchmarks import device
from wildhash_benchmarks.cli import bench


@pytest.fixture
def sysfs(tmp_path, monkeypatch):
    """Writes attributes into a mock /sys, which starts empty."""
    monkeypatch.setattr(device, "SYS", root := tmp_path / "sys")

    def write(folder, **values):
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name, value in values.items():
            (draft := root / folder / ".draft").write_text(f"{value}\n")
            draft.replace(root / folder / name)

    return write


@pytest.fixture
def run_bench(sysfs, private_home, tmp_path, monkeypatch):
    """Runs a benchmark in the empty folder `work`."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return lambda *arguments: CliRunner().invoke(bench, list(map(str, arguments)), catch_exceptions=False)
