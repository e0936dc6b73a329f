"""The command-line interface: argument parsing, output files and terminal tables."""
