"""How the learning rate falls within a stage."""

import math
from collections.abc import Callable

# From the share of the stage's steps that are done, to the factor on the learning rate.
SCHEDULES: dict[str, Callable[[float], float]] = {
    "constant": lambda done: 1.0,
    "linear": lambda done: 1 - done,
    "cosine": lambda done: (1 + math.cos(math.pi * done)) / 2,
}
