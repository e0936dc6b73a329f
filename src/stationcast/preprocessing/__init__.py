"""Transforms and climatologies that convert observations to standardised anomalies."""
