"""Reading of files and tables into `Observations`, and writing of result tables."""
