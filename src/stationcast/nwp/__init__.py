"""Numerical weather prediction (NWP) runs, aligned with the observations' time grid."""
