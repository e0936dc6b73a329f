"""Plotly figures and the HTML report. Nothing here fits a model."""
