"""The add path: walk, skip what is known, encode, commit.

Import the module you need: `report` is cheap, while `add` and `reencode` bring in Pillow.
"""
