"""Synthesis, placement, the job graph and deletion cost. Nothing here imports torch."""
