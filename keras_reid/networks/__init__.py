"""Backbones, residual units and part heads."""
