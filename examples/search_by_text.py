"""Search a folder from `wildhash export --library` by free text, as an app would, and print the ten best rows.

It uses a TFLite interpreter, SentencePiece and the C library, and not the wildhash package.

Usage: python search_by_text.py libwildhash.so FOLDER TEXT
"""

import ctypes
import json
import math
import os
import string
import sys
import unicodedata
from pathlib import Path

import numpy as np
import safetensors.numpy
import sentencepiece
from ai_edge_litert.interpreter import Interpreter


def tokenise(folder: Path, rules: dict, text: str) -> list[int]:
    text = unicodedata.normalize("NFC", text).translate(str.maketrans("\u2018\u2019\u201c\u201d", "''\"\""))
    if rules["strip_punctuation"]:
        text = text.translate(str.maketrans("_", " ", string.punctuation.replace("_", "")))
    text = " ".join((text.lower() if rules["lower_case"] else text).split())
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(folder / rules["tokenizer"])).encode(text)
    tokens = rules["start"] + pieces[: rules["context"] - len(rules["start"]) - len(rules["end"])] + rules["end"]
    return tokens + [rules["pad"]] * (rules["context"] - len(tokens))


def embed(folder: Path, text: str) -> np.ndarray:
    bundle = json.loads((folder / "bundle.json").read_text("utf-8"))
    if (bundle["runtime"], bundle["text_input"]["tokenizer"]) != ("tflite", "tokenizer.model"):
        sys.exit("This example needs a TFLite bundle with a SentencePiece tokenizer. Export with --model BUNDLE.")
    tower_input = np.array(tokenise(folder, bundle["text_input"], text), np.int32)
    if width := bundle["token_width"]:  # The tokens' vectors are in a table beside the graph.
        table = np.memmap(folder / "tokens.bin", [("values", "i1", width), ("scale", "<f4"), ("crc", "<u4")], "r")
        tower_input = table[tower_input]["values"] * table[tower_input]["scale"][:, None]
    tower = Interpreter(str(folder / "text.tflite")).get_signature_runner()
    return tower(input=tower_input.reshape(tower.get_input_details()["input"]["shape"]))["embedding"].reshape(-1)


def hash_logits(folder: Path, embedding: np.ndarray) -> np.ndarray:
    weights = safetensors.numpy.load_file(folder / "heads.safetensors")

    def layer(name: str, x: np.ndarray) -> np.ndarray | int:
        weight = weights.get(f"text_head.{name}.weight")
        return 0 if weight is None else x @ weight.T + weights[f"text_head.{name}.bias"]

    x = layer("hidden", embedding)
    gelu = 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return np.asarray(layer("direct", embedding) + layer("out", gelu), np.float32)


def search(c: ctypes.CDLL, folder: Path, logits: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    c.wildhash_count.restype, c.wildhash_message.restype = ctypes.c_size_t, ctypes.c_char_p
    size_t, index, found = ctypes.c_size_t, ctypes.c_void_p(), ctypes.c_size_t()

    def check(status: int) -> None:
        if status:
            sys.exit(c.wildhash_message(status).decode())

    check(c.wildhash_open(os.fsencode(folder / "index.bin"), ctypes.byref(index)))
    count = c.wildhash_count(index)
    rows = np.empty(min(count, max(8192, 8 * math.isqrt(count))), np.int64)
    check(c.wildhash_shortlist(index, logits.ctypes, size_t(len(rows)), None, rows.ctypes, ctypes.byref(found)))
    c.wildhash_close(index)
    if not (folder / "embeddings.bin").exists():  # A library of codes only has nothing to rerank with.
        return rows
    stored, scores = np.memmap(folder / "embeddings.bin", np.uint8, "r"), np.empty(found.value, np.float32)
    table = stored.ctypes, size_t(count), size_t(len(stored) // count)
    check(c.wildhash_rerank(embedding.ctypes, size_t(len(embedding)), *table, rows.ctypes, found, 0, scores.ctypes))
    return rows[np.lexsort((rows, -scores))]


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    library, exported = ctypes.CDLL(sys.argv[1]), Path(sys.argv[2])
    vector = embed(exported / "text", sys.argv[3])
    print(*search(library, exported, hash_logits(exported / "text", vector), vector)[:10], sep="\n")
