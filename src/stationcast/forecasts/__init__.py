"""Forecast distributions as plain arrays, and sample paths drawn from them."""
