"""The ARIMA-LSTM hybrid and its parts."""
