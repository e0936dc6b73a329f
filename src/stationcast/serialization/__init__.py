"""The saved model: its file, its schema and its migrations."""
