"""Readers of the built-in datasets. `evenslice.config.builtins` registers them."""
