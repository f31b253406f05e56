"""Builds of the C library, and ways to put the same question to each of its kernels."""

import platform
import shutil
import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import wildhash.index
from wildhash.index import HammingIndex, clusters

CSRC = Path(__file__).parents[2] / "csrc"
EMULATOR = ["qemu-aarch64", "-cpu", "cortex-a72"]
SANITISERS = "-fsanitize=address,undefined -fno-sanitize-recover=all"
BUILDS = {
    "native": (["cc"], ["-DCMAKE_C_FLAGS=-Werror"]),
    "cortex-a72": (
        ["aarch64-linux-gnu-gcc", EMULATOR[0]],
        ["-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_EXE_LINKER_FLAGS=-static", "-DCMAKE_C_FLAGS=-Werror"],
    ),
    "sanitised": (
        ["clang"],
        ["-DCMAKE_BUILD_TYPE=None", f"-DCMAKE_C_FLAGS=-O1 -g {SANITISERS}", "-DWILDHASH_FUZZER=ON"],
    ),
    "races": (["clang"], ["-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-O1 -g -fsanitize=thread"]),
}


def require(*tools):
    if missing := [tool for tool in tools if not shutil.which(tool)]:
        pytest.skip(f"needs {' and '.join(missing)}")


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="session")
def tool():
    """Runs a program that must succeed, or skips if it is not installed."""

    def tool(*command):
        require(command[0])
        return run(*command)

    return tool


@pytest.fixture(scope="session")
def csrc():
    return CSRC


@pytest.fixture(scope="session")
def program(tmp_path_factory):
    """The command that runs one of a build's programs. Each build is made once, by CMake."""
    folders = {}

    def program(build, name):
        tools, options = BUILDS[build]
        require("cmake", *tools)
        if "clang" in tools and not Path(run("clang", "-print-runtime-dir").strip()).is_dir():
            pytest.skip("needs Clang's sanitiser libraries")
        if build not in folders:
            folder = tmp_path_factory.mktemp(build)
            run("cmake", "-S", CSRC, "-B", folder, f"-DCMAKE_C_COMPILER={tools[0]}", "-DWILDHASH_TESTS=ON", *options)
            run("cmake", "--build", folder, "--parallel", "2")
            folders[build] = folder
        prefix = EMULATOR if build == "cortex-a72" else []
        if "clang" in tools and shutil.which("setarch"):  # older sanitisers crash at random under newer kernels' ASLR
            prefix = ["setarch", platform.machine(), "-R"]
        return [*prefix, str(folders[build] / name)]

    return program


@pytest.fixture(scope="session")
def index_file(tmp_path_factory):
    """The bytes of an index of some codes, in a given number of clusters however few the codes are."""
    path = tmp_path_factory.mktemp("index") / "index"

    def index_file(codes, centres=0, removed=()):
        forced = {
            "worthwhile": lambda codes: 0 < centres <= len(codes),
            "centre_count": lambda count, share=1: centres if share == 1 else 0,
            "SAMPLES_PER_CENTRE": 4,
        }
        with mock.patch.multiple(clusters, **forced), mock.patch("os.fsync"):
            index = HammingIndex(codes)
            index.remove(removed)
            index.save(path)
        return path.read_bytes()

    return index_file


class Program:
    """Talks to `csrc/tests/answer.c`."""

    def __init__(self, process):
        self.process = process
        self.kernels = process.stdout.readline().decode().split()
        self.rank = 0

    def ask(self, operation, shape, data, query, choice, threads, misalignment=0):
        parts = [bytes(data), query.tobytes(), b"" if choice is None else choice.tobytes()]
        numbers = operation, self.rank, threads, *shape, *map(len, parts), choice is not None, misalignment
        self.process.stdin.write(struct.pack("<10Q", *numbers) + b"".join(parts))
        self.process.stdin.flush()
        return self.read("<u8", 2)

    def read(self, dtype, *shape):
        size = np.dtype(dtype).itemsize * int(np.prod(shape))
        data = self.process.stdout.read(size)
        assert len(data) == size, f"the program died with status {self.process.wait()}"
        return np.frombuffer(data, dtype).reshape(shape)

    def attempt(self, file, queries, k, allowed=None, threads=1, misalignment=0):
        shape = len(queries), k
        status, found = self.ask(int(queries.dtype != np.uint8), shape, file, queries, allowed, threads, misalignment)
        distances, ids = self.read("<i4", *shape), self.read("<i8", *shape)
        assert status or (ids[:, found:] == -1).all()
        return status, distances[:, :found], ids[:, :found]

    def search(self, *arguments, **options):
        status, distances, ids = self.attempt(*arguments, **options)
        assert status == 0
        return distances, ids

    def shortlist(self, file, logits, n, allowed=None, threads=1):
        return self.search(file, logits[None], n, allowed, threads)[1][0]

    def rerank(self, query, rows, ids):
        status, count = self.ask(2, rows.shape, rows.tobytes(), query, ids, 2)
        assert status == 0
        return self.read("<f4", int(count))


class Extension:
    """The same questions, put to the Python package."""

    def __init__(self, path):
        self.path = path

    def open(self, file):
        self.path.unlink(missing_ok=True)
        self.path.write_bytes(file)
        return HammingIndex.open(self.path)

    def search(self, file, queries, k, allowed=None, threads=1):
        return self.open(file).search(queries, k, allowed, threads)

    def shortlist(self, file, logits, n, allowed=None, threads=1):
        return self.open(file).shortlist(logits, n, allowed, threads)

    rerank = staticmethod(wildhash.index.rerank)


@pytest.fixture(scope="session")
def connect(program):
    @contextmanager
    def connect(build):
        with subprocess.Popen(program(build, "answer"), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            yield Program(process)
        assert process.returncode == 0, "a sanitiser found a fault or a leak"

    return connect


@pytest.fixture(
    scope="module",
    params=[f"{build} {name}" for build in ("python", "sanitised") for name in wildhash.index.kernels()]
    + ["cortex-a72 neon"],
)
def kernel(request, connect, tmp_path_factory):
    """Each kernel: in the Python package, under the sanitisers, and on an emulated Raspberry Pi 4 core."""
    build, name = request.param.split()
    if build == "python":
        wildhash.index.use_kernel(name)
        yield Extension(tmp_path_factory.mktemp("kernel") / "index")
        wildhash.index.use_kernel(wildhash.index.kernels()[0])
    else:
        with connect(build) as program:
            program.rank = program.kernels.index(name)
            yield program
