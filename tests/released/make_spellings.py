"""Makes `spellings.tar.xz`: a folder in which the release of format 3 erased people in part.

Run it by hand, as `make.py`. Patients 417, 418 and UUID are each spelt in two ways, and one of the
two was forgotten. The model reads a sample, so most records are stored only in its index.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

from make import HERE, RELEASES, pack, patients, unpack_release

UUID = "15c8ca41-40e7-5446-8de7-8e822b1c0432"
CONFIG = """\
datasets:
  patients: {table: patients.csv, label: stroke, id: id, subject: patient, ignore: [seen]}
studies:
  s:
    dataset: patients
    arms:
      trees: {model: {name: trees, rounds: 3}, undersample: {per_class: 30}}
serve:
  risk: {study: s, arm: trees}
"""

if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        (folder := Path(scratch, "project")).mkdir()
        owners = [str(1_000 + number // 2) for number in range(960)]
        owners += ["417", "417.0", "418", "0418", UUID, UUID.upper()] * 6 + ["419.0"] * 4
        table = patients(range(1_000), 0).assign(patient=owners)
        table.to_csv(folder / "patients.csv", index=False)
        (folder / "config.yaml").write_text(CONFIG)
        evenslice = unpack_release(RELEASES[3], Path(scratch, "release"))
        evenslice(folder, "run", "serve")
        evenslice(folder, "forget", "patients", "417", "419.0", UUID.upper())
        evenslice(folder, "forget", "patients", "418")
        pack(folder, HERE / "spellings.tar.xz")
