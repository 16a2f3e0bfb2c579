"""Typed settings and the recipes."""
