"""Which unit a column is in, where its file does not say or its values contradict it."""
