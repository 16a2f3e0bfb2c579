"""Ranking figures: arrays in, numbers out."""
