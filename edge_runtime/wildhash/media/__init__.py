"""A file to pixels, and when and where it was captured.

Import the module you need: `kinds` is cheap, while `photo` brings in Pillow.
"""
