"""Backtests, holdout scores, significance tests and tuning."""
