"""Paths and time series: from a table, a folder of recordings, a .ts file or an array."""
