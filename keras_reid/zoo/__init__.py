"""Finished models, their file format and the presets."""
