"""A tiny bundle with names. Its photo tower is one matrix, so a photo with any wanted embedding can be drawn."""

import json
import re

import numpy as np
import onnx
import safetensors.numpy
from PIL import ExifTags, Image

from wildhash.catalog.vectors import quantise
from wildhash.model import Bundle
from wildhash.model.arrays import unit
from wildhash.model.manifest import NAMES, RIVALS, read_manifest, write_manifest
from wildhash.search.confidence import Calibration
from wildhash.search.rivals import KINDS

# Kind, English name, scientific name, class, order and family
CARRIED = [
    ("trained", "red fox", "Vulpes vulpes", "Mammalia", "Carnivora", "Canidae"),
    ("trained", "grey heron", "Ardea cinerea", "Aves", "Pelecaniformes", "Ardeidae"),
    ("trained", "lion", "Panthera leo", "Mammalia", "Carnivora", "Felidae"),
    ("species", "leopard", "Panthera pardus", "Mammalia", "Carnivora", "Felidae"),
    ("species", "cheetah", "Acinonyx jubatus", "Mammalia", "Carnivora", "Felidae"),
    ("species", "tawny owl", "Strix aluco", "Aves", "Strigiformes", "Strigidae"),
    ("thing", "tractor", "", "", "", ""),
    ("scene", "empty forest", "", "", "", ""),
]
# Its photos are far closer to their texts than a real model's are.
CALIBRATION = {
    f"{kind}{codes}": Calibration(sharpness=100, margin=1, lead=0, bias=0, floor=35)
    for kind in ("trained", "species", "group", "text", "example", "taught")
    for codes in ("", ", codes")
} | {"identify": (100, 0)}
OTHER_WORDS = "a at in the of night snow serval starling drill star animal stranger felidae carnivora panthera"
CHECKLIST = """scientific_name,common_name,name_de,name_es,name_zh,class,order,family,synonyms,activity
Vulpes vulpes,Red Fox,Rotfuchs,Zorro común,赤狐,Mammalia,Carnivora,Canidae,Canis vulpes,nocturnal
Panthera leo,Lion,Löwe,León,狮子,Mammalia,Carnivora,Felidae,Felis leo,nocturnal
Acinonyx jubatus,Cheetah,Gepard,Guepardo,猎豹,Mammalia,Carnivora,Felidae,,diurnal
Leptailurus serval,Serval,Servalkatze,Gato serval,薮猫,Mammalia,Carnivora,Felidae,Felis serval,nocturnal
Mandrillus leucophaeus,Drill,Drill,Dril,鬼狒,Mammalia,Primates,Cercopithecidae,,diurnal
Sturnus vulgaris,Starling,Star,Estornino pinto,紫翅椋鸟,Aves,Passeriformes,Sturnidae,,diurnal
"""


class Zoo:
    def __init__(self, make_bundle, tower=0, more_words=""):
        words = sorted({*re.findall(r"\w+", " ".join([OTHER_WORDS, more_words, *(row[1] for row in CARRIED)]))})
        folder = make_bundle(f"zoo{tower}", tower=tower, heads=7, words=words).folder
        weights = onnx.numpy_helper.to_array(onnx.load(folder / "photo.onnx").graph.initializer[0])
        self._inverse = np.linalg.pinv(weights - weights.mean(axis=0))
        texts = np.stack([Bundle(folder).embed_text(row[1]) for row in CARRIED])
        centre = texts.mean(axis=0)
        tensors = {
            "rows": quantise(texts, centre),
            "plain": quantise(texts[:3], centre),
            "centre": centre,
            "lengths": np.linalg.norm(texts - centre, axis=1),
            "kinds": np.array([KINDS.index(row[0]) for row in CARRIED], np.uint8),
            "prototypes": texts[:3].astype(np.float16),
        }
        safetensors.numpy.save_file(tensors, folder / RIVALS)
        (folder / NAMES).write_text(json.dumps([_entry(*row) for row in CARRIED]))
        write_manifest(folder, read_manifest(folder) | {"calibration": CALIBRATION})
        self.bundle = Bundle(folder)

    def photo(self, path, *subjects, seed=0, taken=None):
        """A picture that is equally like each of the subjects."""
        noise = unit(np.random.default_rng(seed).standard_normal(64))
        wanted = unit(sum(map(self.bundle.embed_text, subjects))) + (0.2 * noise if seed else 0)
        pixels = wanted @ self._inverse
        exif = Image.Exif()
        if taken:
            exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
        path.parent.mkdir(parents=True, exist_ok=True)
        levels = np.rint(128 + 120 * pixels / np.abs(pixels).max()).astype(np.uint8).reshape(8, 8, 3)
        Image.fromarray(levels).save(path, exif=exif.tobytes())
        return path


def _entry(kind, text, scientific, *lineage):
    ranks = dict(zip(("class", "order", "family"), lineage, strict=True))
    names = [scientific] if scientific else []
    return {"kind": kind, "text": text, "scientific": names, "aliases": [], "tags": [], "lineage": ranks}
