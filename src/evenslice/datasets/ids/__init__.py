"""Ids as people write them: their normal spelling, their look-alikes, lists and requests."""
