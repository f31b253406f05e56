"""A file to pixels, and when and where it was captured.

Import the module you need: `kinds` and `capture` are cheap, while `photo` brings in Pillow and `clip` FFmpeg.
"""
