"""The figures that TAB's presentation reports: (mean, deviation), in percent."""

_DATASETS = ("even-odd", "cmnist", "waterbirds", "celeba", "bar", "cub")
_Row = list[tuple[float, float] | None]

# fmt: off
_WORST_GROUP: dict[str, _Row] = {
    "group-dro": [(57.66, 6.76), (59.29, 3.27), (68.54, 1.75), (85.74, 0.69), None, None],
    "erm": [(55.98, 13.85), (46.97, 8.71), (44.86, 1.11), (34.81, 0.26), (29.56, 1.78), (16.67, 0)],
    "lff": [(2.97, 3.36), (48.45, 5.83), (51.14, 1.08), (40.0, 0), (29.56, 2.35), (14.44, 3.14)],
    "jtt": [(79.32, 1.76), (57.21, 3.59), (44.5, 0.45), (37.78, 2.83), (30.98, 2), (12.22, 1.57)],
    "masktune":
        [(72.82, 3.08), (13.94, 7.37), (35.67, 1.75), (37.04, 1.14), (17.61, 1.54), (10, 7.2)],
    "tab": [(81.85, 2.39), (63.26, 2.5), (55.92, 1.8), (40.0, 1.2), (38.94, 1.03), (18.89, 1.57)],
}
_MEAN: dict[str, _Row] = {
    "group-dro": [(58.97, 6.79), (94.83, 0.55), (97.19, 0.28), (92.67, 0.14), None, None],
    "erm":
        [(85.52, 12.09), (91.22, 0.26), (97.68, 0.06), (95.45, 0.04), (56.93, 1.13), (74.81, 0.29)],
    "lff": [(60.29, 13.53), (90.48, 1.17), (97.46, 0.12), (95.22, 0.02), (55.96, 1.25), (74, 0.67)],
    "jtt": [(93.12, 4.74), (92.13, 1.13), (97.71, 0.11), (94.77, 0.05), (58, 2.34), (69.92, 0.1)],
    "masktune":
        [(92.6, 5.02), (83.25, 3.26), (98.15, 0.04), (95.32, 0.07), (50.66, 1.38), (70.07, 0.97)],
    "tab":
        [(94.98, 3.37), (93.28, 1.09), (97.52, 0.09), (94.67, 0.05), (61.11, 0.94), (72.98, 0.34)],
}
# fmt: on


def published(dataset: str | None, methods: list[str]) -> list[tuple[float, float]]:
    """Worst-group and mean accuracy, or nothing where none was published."""
    method = "+".join(methods) or "erm"
    if dataset not in _DATASETS or method not in _MEAN:
        return []
    found = (table[method][_DATASETS.index(dataset)] for table in (_WORST_GROUP, _MEAN))
    return [entry for entry in found if entry]
