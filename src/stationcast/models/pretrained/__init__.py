"""LSTMs pretrained on many stations: features, weights and inference on plain arrays."""
