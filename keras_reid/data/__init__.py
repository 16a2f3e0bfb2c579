"""Tracklets, and the layouts that they are read from."""
