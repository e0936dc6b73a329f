"""Decoding of rain amounts, rates, counters and rolling totals into amounts for each step."""
