"""The public calls and objects, and the workflow behind the command line."""
