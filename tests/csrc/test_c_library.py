"""The C library as an app developer meets it: CMake, the example, and files that are not what they should be."""

import re
import subprocess

import numpy as np
import pytest

from wildhash.index import HammingIndex

CODES = np.random.default_rng(0).integers(0, 256, (100, 5), np.uint8)


@pytest.mark.parametrize("build", ["native", "cortex-a72"])
def test_example_searches_a_file_saved_from_python(program, tool, tmp_path, build):
    index = HammingIndex(CODES)
    index.save(tmp_path / "index")
    heading, *lines = tool(*program(build, "example"), tmp_path / "index", CODES[3].tobytes().hex()).splitlines()
    (distances,), (ids,) = index.search(CODES[3:4], 5)
    assert heading.startswith("100 codes of 40 bits, kernel " + ("neon" if build == "cortex-a72" else ""))
    assert lines == [f"id {id} at distance {distance}" for id, distance in zip(ids, distances, strict=True)]


@pytest.mark.parametrize(
    ("name", "code", "cause"),
    [("absent", "00", "No such file"), ("text", "00", "not a wildhash index"), ("index", "xx", "10 hexadecimal")],
)
def test_example_names_the_cause_of_a_failure(program, tmp_path, name, code, cause):
    (tmp_path / "text").write_text("heron")
    HammingIndex(CODES).save(tmp_path / "index")
    done = subprocess.run([*program("native", "example"), tmp_path / name, code], capture_output=True, text=True)
    assert done.returncode == 1
    assert cause in done.stderr


def test_an_installed_library_is_found_by_another_project(program, tool, csrc, tmp_path):
    tool("cmake", "--install", program("native", "")[0], "--prefix", tmp_path / "prefix")
    (tmp_path / "app.c").write_text((csrc / "example.c").read_text())
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.16)\nproject(app C)\nfind_package(wildhash REQUIRED)\n"
        "add_executable(app app.c)\ntarget_link_libraries(app wildhash::wildhash)\n"
    )
    tool("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'prefix'}")
    tool("cmake", "--build", tmp_path / "build")
    HammingIndex(CODES).save(tmp_path / "index")
    assert "id 9 at distance 0" in tool(tmp_path / "build" / "app", tmp_path / "index", CODES[9].tobytes().hex())


@pytest.mark.parametrize("centres", [0, 16])
def test_every_cut_and_every_changed_byte_is_refused(connect, index_file, centres):
    file = index_file(CODES, centres)
    with connect("sanitised") as library:
        assert library.attempt(file, CODES[:1], 3)[0] == 0
        assert library.attempt(file + b"\0", CODES[:1], 3)[0] != 0
        for place in range(len(file)):
            changed = file[:place] + bytes([file[place] ^ 1 << place % 8]) + file[place + 1 :]
            assert library.attempt(changed, CODES[:1], 3)[0] != 0, place
            assert library.attempt(file[:place], CODES[:1], 3)[0] != 0, place


@pytest.mark.parametrize("misalignment", [1, 2, 4, 8])
def test_an_asset_opens_at_any_address(connect, index_file, misalignment):
    with connect("sanitised") as library:
        _, ids = library.search(index_file(CODES, 16), CODES[:4], 1, misalignment=misalignment)
    assert ids.ravel().tolist() == [0, 1, 2, 3]


def test_threads_do_not_race(connect, index_file):
    codes = np.random.default_rng(0).integers(0, 256, (140_000, 32), np.uint8)
    with connect("races") as library:
        for file in index_file(codes), index_file(codes, 64):
            for count in 1, 16:
                assert library.search(file, codes[:count], 300, threads=4)[1][:, 0].tolist() == list(range(count))
            assert library.shortlist(file, np.unpackbits(codes[5]) - np.float32(0.5), 300, threads=4)[0] == 5


@pytest.mark.parametrize("effort", ["-runs=8000", pytest.param("-max_total_time=45", marks=pytest.mark.slow)])
def test_fuzzing_the_file_finds_no_fault(program, index_file, tmp_path, effort):
    for number, file in enumerate([index_file(CODES), index_file(CODES, 16), index_file(CODES[:, :4], 0, [2])]):
        (tmp_path / str(number)).write_bytes(file)
    command = [*program("sanitised", "fuzz"), "-seed=1", "-timeout=20", effort, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 0, done.stderr[-4000:]
    assert int(re.findall(r"cov: (\d+)", done.stderr)[-1]) > 300, "the fuzzer never got as far as a search"
