"""Camtrap DP, Darwin Core and iNaturalist: what they say of media comes in, and hits go out.

Import the module you need: `packages` reads, and `finds` writes.
"""
