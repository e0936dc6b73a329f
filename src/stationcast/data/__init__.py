"""The data model: observations on a regular time grid, with their stations and variables."""
