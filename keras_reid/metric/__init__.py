"""Metric learning and calibration, and the layers that apply them."""
