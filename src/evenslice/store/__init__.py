"""Paths, keys, atomic writes and format versions."""
