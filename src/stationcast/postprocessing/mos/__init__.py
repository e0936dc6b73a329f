"""Model output statistics (MOS): forecasts that combine NWP guidance with observations."""
