"""Stations that are refreshed in a directory: their settings, readings, forecasts and alerts."""
