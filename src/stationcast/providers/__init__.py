"""Clients of external APIs, with their rate limits and caches."""
