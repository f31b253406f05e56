"""Measurements of wildhash, side by side with its peers."""
