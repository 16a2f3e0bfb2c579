"""Recordings, their decoding and their track files."""
