"""Execution for many stations, on threads, processes or a cluster."""
