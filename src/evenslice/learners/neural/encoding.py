"""From a stored record to the floats that a model takes."""

import torch
from torch import Tensor, nn

from evenslice.learners.neural.recipe import Layout, text_width
from evenslice.learners.text.rows import vectors_in

# A value far outside the first slice's range must not swamp the rest of its row.
CLIP = 6.0
QUANTILES = 15
# Ranks run from 0 to 1. This factor makes them weigh about as much as the distances do.
RANK_WEIGHT = 4.0
# The length of a text's vector of n-grams. At about this, each n-gram of a sentence counts as 1.
NGRAM_SCALE = 10.0


class Encoder(nn.Module):
    shape: tuple[int, ...]

    def fit(self, inputs: Tensor) -> None:
        """Take whatever statistics are needed from a shard's first stage, while on the CPU."""


class Unchanged(Encoder):
    def forward(self, numbers: Tensor) -> Tensor:
        return numbers


class ImageEncoder(Encoder):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        height, width, channels = layout.shape
        self.shape = (channels, height, width)

    def forward(self, pixels: Tensor) -> Tensor:
        return pixels.permute(0, 3, 1, 2).float().div_(255)


class Standardizer(Encoder):
    mean: Tensor
    scale: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.shape = (width,)
        self.register_buffer("mean", torch.zeros(width, dtype=torch.float64))
        self.register_buffer("scale", torch.ones(width, dtype=torch.float64))

    def fit(self, inputs: Tensor) -> None:
        # Column by column, because a copy of all the rows could double a job's memory.
        for index in range(len(self.mean)):
            values = inputs[:, index].double().cpu()
            values = values[values.isfinite()]
            if len(values):
                self.mean[index] = values.mean()
                if values.max() > values.min():
                    self.scale[index] = values.std(correction=0)

    def forward(self, numbers: Tensor) -> Tensor:
        return ((numbers - self.mean) / self.scale).nan_to_num_(0.0).clamp_(-CLIP, CLIP).float()


class RankScaler(Encoder):
    """Spreads each column's values out, so that outliers or a long tail do not squash the rest.

    A value becomes its rank among a few quantiles, which resolves the bulk of any distribution,
    plus its compressed distance from the median, which still tells values beyond them apart.
    """

    quantiles: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("quantiles", torch.zeros(width, QUANTILES, dtype=torch.float64))
        self.register_buffer("spread", torch.ones(width, dtype=torch.float64))

    def fit(self, inputs: Tensor) -> None:
        levels = (torch.arange(QUANTILES, dtype=torch.float64) + 0.5) / QUANTILES
        for index in range(len(self.spread)):
            values = inputs[:, index].double().cpu()
            values = values[values.isfinite()].sort().values
            if len(values):
                # Midway between two values, so that the model does not store one person's.
                above = (levels * len(values)).long()
                quantiles = values[above] / 2 + values[(above - 1).clamp(min=0)] / 2
                self.quantiles[index] = quantiles
                distances = (values - quantiles[QUANTILES // 2]).abs()
                # Without the zeros, since a column may be mostly one value.
                if distances.any():
                    self.spread[index] = distances[distances > 0].median()

    def forward(self, numbers: Tensor) -> Tensor:
        columns = numbers.T.contiguous()
        above = torch.searchsorted(self.quantiles, columns).clamp_(1, QUANTILES - 1)
        low, high = self.quantiles.gather(1, above - 1), self.quantiles.gather(1, above)
        between = ((columns - low) / (high - low)).nan_to_num_(0.0).clamp_(0, 1)
        ranks = (above + between).T / QUANTILES
        distances = ((numbers - self.quantiles[:, QUANTILES // 2]) / self.spread).asinh()
        return RANK_WEIGHT * ranks + distances.clamp_(-CLIP, CLIP)


class TableEncoder(Encoder):
    """Scaled numbers, a flag for each missing one, and categories hashed into fixed buckets.

    A category marks two buckets, so two categories almost never look alike.
    """

    def __init__(self, layout: Layout, buckets: int) -> None:
        super().__init__()
        self.numbers = layout.numbers
        self.buckets = buckets if layout.shape[0] > layout.numbers else 0
        self.even: Encoder = RankScaler(layout.numbers)
        self.standardize = Standardizer(layout.numbers)
        self.register_load_state_dict_pre_hook(_keep_plain_scaling)
        self.shape = (2 * self.numbers + self.buckets,)

    def fit(self, inputs: Tensor) -> None:
        numbers = inputs[:, : self.numbers]
        self.even.fit(numbers)
        evened = [self.even(part.cpu()).float() for part in numbers.split(4_096)]
        self.standardize.fit(torch.cat(evened))

    def forward(self, rows: Tensor) -> Tensor:
        numbers, hashes = rows[:, : self.numbers], rows[:, self.numbers :].long()
        marked = torch.zeros(len(rows), self.buckets, device=rows.device)
        if self.buckets:
            marked.scatter_(1, torch.cat([hashes, hashes >> 24], 1) % self.buckets, 1.0)
        return torch.cat([self.standardize(self.even(numbers)), numbers.isnan().float(), marked], 1)


class TextEncoder(Encoder):
    """A table's row with texts: its other columns as usual, and then each text's vector."""

    def __init__(self, layout: Layout, buckets: int) -> None:
        super().__init__()
        self.layout, self.width = layout, text_width(layout, buckets)
        self.table = TableEncoder(Layout("table", [layout.columns], layout.numbers), buckets)
        self.shape = (self.table.shape[0] + layout.texts * self.width,)
        self.scale = layout.embedding**0.5 if layout.embedding else NGRAM_SCALE

    def fit(self, inputs: Tensor) -> None:
        self.table.fit(inputs[:, : self.layout.columns])

    def forward(self, rows: Tensor) -> Tensor:
        vectors = vectors_in(rows.cpu().numpy(), self.layout, self.width)
        texts = torch.from_numpy(vectors).to(rows.device).flatten(1).mul_(self.scale)
        if not self.layout.columns:
            return texts
        return torch.cat([self.table(rows[:, : self.layout.columns]), texts], 1)


def _keep_plain_scaling(
    encoder: TableEncoder, state: dict[str, Tensor], prefix: str, *_: object
) -> None:
    """Decode a checkpoint of version 0.1, whose numbers were only standardised."""
    if f"{prefix}standardize.mean" in state and f"{prefix}even.spread" not in state:
        encoder.even = Unchanged()


def create_encoder(layout: Layout, buckets: int) -> Encoder:
    if layout.kind == "image":
        return ImageEncoder(layout)
    if layout.kind == "table":
        return (TextEncoder if layout.texts else TableEncoder)(layout, buckets)
    return Standardizer(layout.shape[0])
