"""Which of our files no plan names. `forget`, `clean`, `status` and `verify` all ask this."""

from collections.abc import Collection
from dataclasses import dataclass, field

from evenslice.store import artifacts, outputs, paths
from evenslice.store.seals import Seal


@dataclass
class Garbage:
    files: list[str] = field(default_factory=list)
    # The seals of results and reports.
    outputs: list[Seal] = field(default_factory=list)
    # Those of `files` that a plan names, but that are damaged.
    damaged: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [*self.files, *(name for seal in self.outputs for name in seal.checksums)]

    @property
    def holders(self) -> list[str]:
        """Those that can hold something of a record."""
        found = [path for path in self.files if paths.kind_of(path) not in {"seals", "logs"}]
        found += (name for seal in self.outputs for name in outputs.own_files(seal))
        return [path for path in found if not path.startswith(paths.RUN)]


def find_garbage(
    keys: Collection[str], datasets: Collection[str], checked: Collection[str] | None
) -> Garbage:
    """These datasets' files that none of the `keys` names, and what was published from them.

    Damaged and unsealed files count too, unless `checked` is None. Every byte of the datasets in
    `checked` is read.
    """
    garbage = Garbage()
    for dataset in datasets:
        found = artifacts.of_dataset(dataset)
        named = {path for path in found if paths.key_in(path) in keys}
        if checked is not None:
            sound = {path for path in named if paths.kind_of(path) == "logs"}
            for seal in filter(None, (Seal.read(p) for p in named if paths.kind_of(p) == "seals")):
                garbage.damaged += (damaged := seal.damaged(thorough=dataset in checked))
                sound.update([] if damaged else [seal.path, *seal.checksums])
            named &= sound
        garbage.files += [path for path in found if path not in named]
    for seal in outputs.all_seals():
        sources = {paths.key_in(p) for p in seal.made_from if paths.dataset_of(p) in datasets}
        if not seal.made_from or (sources and (sources - set(keys) or outputs.is_replaced(seal))):
            garbage.outputs.append(seal)
    return garbage
