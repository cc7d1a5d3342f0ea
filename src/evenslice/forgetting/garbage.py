"""Finds the files of ours that no plan names, for `forget`, `clean`, `status` and `verify`."""

from collections.abc import Collection
from dataclasses import dataclass, field

from evenslice.store import artifacts, outputs, paths
from evenslice.store.checksums import ChecksumFile


@dataclass
class Garbage:
    files: list[str] = field(default_factory=list)
    # The checksum files of results and reports.
    outputs: list[ChecksumFile] = field(default_factory=list)
    # Those of `files` that a plan names, but that are damaged.
    damaged: list[str] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [
            *self.files,
            *(name for checksum_file in self.outputs for name in checksum_file.checksums),
        ]

    @property
    def holders(self) -> list[str]:
        """Those of the files that can hold something of a record."""
        found = [
            path for path in self.files if paths.kind_of(path) not in {paths.CHECKSUM_FILES, "logs"}
        ]
        found += (
            name for checksum_file in self.outputs for name in outputs.own_files(checksum_file)
        )
        return [path for path in found if not path.startswith(paths.RUN)]


def find_garbage(
    keys: Collection[str], datasets: Collection[str], checked: Collection[str] | None
) -> Garbage:
    """These datasets' files that none of the `keys` names, and what was published from them.

    Unless `checked` is None, a file also counts if it is damaged or has no checksum. For the
    datasets in `checked`, every byte is read to find that out.
    """
    garbage = Garbage()
    for dataset in datasets:
        found = artifacts.of_dataset(dataset)
        named = {path for path in found if paths.key_in(path) in keys}
        if checked is not None:
            sound = {path for path in named if paths.kind_of(path) == "logs"}
            for checksum_file in filter(
                None,
                (ChecksumFile.read(p) for p in named if paths.kind_of(p) == paths.CHECKSUM_FILES),
            ):
                garbage.damaged += (damaged := checksum_file.damaged(thorough=dataset in checked))
                sound.update([] if damaged else [checksum_file.path, *checksum_file.checksums])
            named &= sound
        garbage.files += [path for path in found if path not in named]
    for checksum_file in outputs.all_checksum_files():
        sources = {
            paths.key_in(p) for p in checksum_file.made_from if paths.dataset_of(p) in datasets
        }
        if not checksum_file.made_from or (
            sources and (sources - set(keys) or outputs.is_replaced(checksum_file))
        ):
            garbage.outputs.append(checksum_file)
    return garbage
