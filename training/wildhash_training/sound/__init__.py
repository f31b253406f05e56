"""Attaching a sound tower to a bundle's space, as BioVITA does, and scoring the six directions."""
