"""One module for each provider's file format. docs/input-files.md lists them."""
