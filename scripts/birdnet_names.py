"""Encode BirdNET's class names with the default bundle, for the package. Run it whenever that bundle changes.

Usage: python scripts/birdnet_names.py LABELS.txt
"""

import sys
from pathlib import Path

import numpy as np

from wildhash.model import Bundle, find_bundle
from wildhash.model.sound.class_names import PACKAGED_NAMES, pack_names
from wildhash.model.sound.labels import Label

if __name__ == "__main__":
    bundle = Bundle(find_bundle().folder, text_threads=1)
    names = [Label.parse(line).name for line in Path(sys.argv[1]).read_text("utf-8").splitlines()]
    PACKAGED_NAMES.write_bytes(pack_names(bundle, names, np.stack([bundle.embed_text(name) for name in names])))
