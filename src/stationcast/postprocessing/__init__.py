"""Calibration of a model's location and scale into predictive distributions, and MOS."""
