"""Backbones, the model, its stored format and the presets."""
