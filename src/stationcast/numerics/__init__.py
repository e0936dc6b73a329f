"""Numerical kernels and estimators on plain arrays."""
