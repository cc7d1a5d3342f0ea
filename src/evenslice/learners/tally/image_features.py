"""An image's features: edges and colours pooled on a grid, and random patterns in them."""

from functools import cache, cached_property

import numpy as np

from evenslice.errors import EvensliceError
from evenslice.learners.tally.integers import UNIT, draw, draw_signs, to_features

MOST_SIDE = 1_024
MOST_CHANNELS = 4
# Larger images are averaged down to this many pixels a side.
WORKING_SIDE = 32
GRID = 6
PATTERNS = 1_024
# A pattern reads a square of this many grid points a side.
PATTERN_SIDE = 3
# 60 * cos(angle) for 0, 30, ..., 330 degrees.
_COSINES = np.array([60, 52, 30, 0, -30, -52, -60, -52, -30, 0, 30, 52])
# One row per direction. Its dot product with a gradient's (across, down, length) is positive if the
# gradient is within 30 degrees of that direction.
DIRECTIONS = np.stack([_COSINES, np.roll(_COSINES, 3), np.full(12, -52)], 1).astype(np.float32)


class ImageFeatures:
    def __init__(self, shape: tuple[int, ...], seed: int) -> None:
        rows, columns, channels = shape
        if max(rows, columns) > MOST_SIDE or channels > MOST_CHANNELS:
            raise EvensliceError(
                f"model: tally takes images of up to {MOST_SIDE:,} pixels a side and "
                f"{MOST_CHANNELS} channels, and these are {rows:,} x {columns:,} x {channels}. "
                "Lower image_size."
            )
        self.seed, self.planes = seed, len(DIRECTIONS) + channels
        self.pooling = np.kron(_tents(min(rows, WORKING_SIDE)), _tents(min(columns, WORKING_SIDE)))
        self.areas = np.maximum(self.pooling.sum(0), 1)
        self.width = self.planes * GRID**2 + PATTERNS

    def __call__(self, images: np.ndarray) -> np.ndarray:
        if max(images.shape[1:3]) > WORKING_SIDE:
            images = np.stack([_shrink(image) for image in images])
        pixels = images.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        edges = self._pool(_edges(np.rint(pixels.mean(1))))
        # Dividing by the mean makes a faint image look like a strong one.
        mean = np.maximum(edges.mean((1, 2), np.float64, keepdims=True), 1)
        planes = [UNIT * np.sqrt(edges / mean), self._pool(pixels) / (4 * self.areas)]
        grid = to_features(np.concatenate(planes, axis=1, dtype=np.float32))
        grid = grid.reshape(len(images), -1)
        weights, lengths = self._patterns
        patterns = to_features(np.maximum(grid @ weights, 0) / lengths)
        return np.concatenate([grid, patterns], axis=1)

    def _pool(self, planes: np.ndarray) -> np.ndarray:
        pooled = planes.reshape(-1, len(self.pooling)) @ self.pooling
        return pooled.reshape(len(planes), -1, GRID**2)

    @cached_property
    def _patterns(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pattern's zero-sum random weights, on one square of the grid, and their norm."""
        square = (self.planes, PATTERN_SIDE, PATTERN_SIDE)
        signs = draw_signs((PATTERNS, *square), self.seed, "signs")
        centred = signs * np.prod(square) - signs.sum((1, 2, 3), keepdims=True)
        corners = draw(GRID - PATTERN_SIDE + 1, (PATTERNS, 2), self.seed, "corners")
        weights = np.zeros((PATTERNS, self.planes, GRID, GRID), np.float32)
        for pattern, (top, left), values in zip(weights, corners, centred, strict=True):
            pattern[:, top : top + PATTERN_SIDE, left : left + PATTERN_SIDE] = values
        lengths = np.sqrt((centred**2).sum((1, 2, 3))).astype(np.float32)
        return weights.reshape(PATTERNS, -1).T, lengths


def _shrink(image: np.ndarray) -> np.ndarray:
    down, across = _boxes(image.shape[0]), _boxes(image.shape[1])
    strips = down @ image.reshape(len(image), -1).astype(np.float32)
    totals = across @ strips.reshape(len(down), *image.shape[1:])
    return np.rint(totals / np.outer(down.sum(1), across.sum(1))[..., None])


@cache
def _boxes(side: int) -> np.ndarray:
    """Which pixels along a side make up each pixel of the smaller image."""
    smaller = min(side, WORKING_SIDE)
    return (np.arange(side) * smaller // side == np.arange(smaller)[:, None]).astype(np.float32)


def _edges(grey: np.ndarray) -> np.ndarray:
    """How strongly each pixel's Sobel gradient points each way, as (images, directions, pixels)."""
    padded = np.concatenate([grey[:, :1], grey, grey[:, -1:]], axis=1)
    padded = np.concatenate([padded[..., :1], padded, padded[..., -1:]], axis=2)
    across, down = padded[..., 2:] - padded[..., :-2], padded[:, 2:] - padded[:, :-2]
    across = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    down = down[..., :-2] + 2 * down[..., 1:-1] + down[..., 2:]
    length = np.rint(np.sqrt(across * across + down * down))
    edges = DIRECTIONS @ np.stack([across, down, length], 1).reshape(len(grey), 3, -1)
    return np.maximum(edges, 0, out=edges)


def _tents(side: int) -> np.ndarray:
    """Weigh each pixel for each grid point. A peak of 5 keeps pooled edges under 2**24."""
    distances = np.abs((np.arange(side)[:, None] + 0.5) * GRID / side - np.arange(GRID) - 0.5)
    return np.rint(np.maximum(5 - 4 * distances, 0)).astype(np.float32)
