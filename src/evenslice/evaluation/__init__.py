"""Ensembles, metrics by class and group, AIF360's differences, and intervals."""
