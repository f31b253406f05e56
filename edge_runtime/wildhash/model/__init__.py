"""A bundle -> embeddings and logits; and assembling a bundle."""

from wildhash.model.bundle import Bundle
from wildhash.model.heads import pack
from wildhash.model.store import Progress, find_bundle, install_default, installed

__all__ = ["Bundle", "Progress", "find_bundle", "install_default", "installed", "pack"]
