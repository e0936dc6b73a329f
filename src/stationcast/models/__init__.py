"""The forecasting models, all on the protocol in `base`."""
