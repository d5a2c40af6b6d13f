"""Numba loops over a range of rows: arrays in, arrays out, no Python objects."""
