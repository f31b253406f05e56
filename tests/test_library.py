"""The whole product on real photos."""

import subprocess
import sys

import pytest

from wildhash import Library


def test_sample_photos_are_found_by_name(bundle, private_home, sample_photos, tmp_path):
    library = Library(tmp_path / "library", bundle)
    wanted = {"a zebra": "zebra", "a heron in flight": "heron_greatblue_flying", "una jirafa": "giraffe", "owl": "owl"}
    others = ["crow", "rooster", "pelican", "horse", "koala", "lobster"]
    library.add(next(sample_photos.rglob(f"{name}.png")) for name in [*wanted.values(), *others])
    assert {query: library.search(query, k=1)[0].path.stem for query in wanted} == wanted


def peak_megabytes(*arguments):
    # Measured from a small parent, because a child's peak starts at the size of the process that spawned it.
    watch = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watch, sys.executable, "-m", "wildhash", *arguments]
    peak = int(subprocess.check_output(command)) * (1 if sys.platform == "darwin" else 1024) / 1e6
    print(f"{arguments[0]}: {peak:.0f} MB")
    return peak


@pytest.mark.slow
def test_install_fits_a_2_gb_pi(bundle, tmp_path):
    assert peak_megabytes("model", "install", "--to", tmp_path / "bundle") < 1200


@pytest.mark.slow
def test_add_and_search_fit_a_2_gb_pi(private_home, make_photo, tmp_path):
    large = {"size": (5472, 3648)}
    for seed in range(4):
        make_photo(tmp_path / f"card/{seed}.jpg", seed, progressive=seed > 0, **large)
        make_photo(tmp_path / f"card/{seed}.tif", seed, **large)
    assert peak_megabytes("add", tmp_path / "card") < 600
    assert peak_megabytes("search", "a heron in the reeds at dawn") < 600
    assert peak_megabytes("search", "--like", tmp_path / "card/0.tif") < 600
