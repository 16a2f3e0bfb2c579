"""Fitting a metric: covariances, solvers and the choice among them."""
