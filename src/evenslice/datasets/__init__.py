"""Turns any source into one record format. Nothing here knows of shards.

A table passes through `sources` (its parts), `formats` (a grid of cells for each), `tables` (what
the cells mean, and the model's inputs) and `records` (the stored file). `images` and `builtin` read
other kinds of source, and `reading` chooses among the readers.
"""
