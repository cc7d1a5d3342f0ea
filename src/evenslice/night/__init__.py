"""A night: one run over a working folder. `order.py` states its steps, top to bottom."""
