"""Errors, notes, threads and other helpers that are independent of the weather data model."""
