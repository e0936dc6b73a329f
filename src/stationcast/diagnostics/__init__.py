"""Exploratory statistics of observations, and summaries of fitted models."""
