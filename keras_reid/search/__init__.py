"""Galleries, queries and linking of tracks."""
