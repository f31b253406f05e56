"""Recipes -> adapters, and measuring how well a model finds things."""
