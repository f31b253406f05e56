"""Sound towers: a window of samples -> an embedding, its classes' scores, and a code in a bundle's space."""

from wildhash.model.sound.bridge import Bridge
from wildhash.model.sound.store import (
    BESIDE_A_BUNDLE,
    HOW_TO_GET_ONE,
    find_sound_tower,
    install_sound_tower,
    installed_sound_towers,
)
from wildhash.model.sound.tower import SoundTower

__all__ = [
    "BESIDE_A_BUNDLE",
    "HOW_TO_GET_ONE",
    "Bridge",
    "SoundTower",
    "find_sound_tower",
    "install_sound_tower",
    "installed_sound_towers",
]
