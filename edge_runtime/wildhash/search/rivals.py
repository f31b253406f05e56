"""The texts that a bundle carries encoded, which a query competes with."""

KINDS = ("trained", "species", "group", "thing", "scene")
