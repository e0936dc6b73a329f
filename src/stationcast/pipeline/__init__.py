"""Fit, advance and assemble forecasts for one group of stations. Start at `fitted_group`."""
