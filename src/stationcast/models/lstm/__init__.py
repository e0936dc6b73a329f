"""The LSTM, which is trained with PyTorch and run on NumPy arrays."""
