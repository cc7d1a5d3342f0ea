"""A program that prints what a Delta table's log says of one of its versions."""

import json
import os
import sys
from dataclasses import asdict, dataclass
from typing import Self
from urllib.parse import unquote, urlparse


@dataclass
class DataFile:
    # Relative to the table.
    path: str
    size: int
    written: int
    partition: dict[str, str | None]
    # The positions of its rows that the table has deleted.
    deleted: list[int]


@dataclass
class Snapshot:
    columns: list[str]
    # Delta's "reader features", which a reader must understand to get the rows right.
    features: list[str]
    files: list[DataFile]

    @classmethod
    def from_json(cls, text: str) -> Self:
        stored = json.loads(text)
        return cls(**stored | {"files": [DataFile(**one) for one in stored["files"]]})


def read_log(folder: str, version: int | None) -> Snapshot:
    import pyarrow as pa
    import pyarrow.compute as pc
    from deltalake import DeltaTable

    def relative(uri: str) -> str:
        return os.path.relpath(os.path.join(root, unquote(urlparse(uri).path)), root)

    root = folder if folder.startswith("/") else "/" + folder.partition("://")[2].partition("/")[2]
    # Arrow, which reads the files, takes an endpoint as it is given. So must deltalake.
    endpoint = os.getenv("AWS_ENDPOINT_URL_S3") or os.getenv("AWS_ENDPOINT_URL")
    options = {}
    if endpoint and folder.startswith("s3://"):
        options = {"aws_endpoint_url": endpoint, "allow_http": "true"}
    table = DeltaTable(folder, version, options or None)
    about, features = table.metadata(), set(table.protocol().reader_features or ())
    features -= {"columnMapping"}
    if about.configuration.get("delta.columnMapping.mode", "none") != "none":
        features.add("columnMapping")
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for uri, stays in zip(batch["filepath"], batch["selection_vector"], strict=True):
            deleted[relative(uri.as_py())] = pc.indices_nonzero(pc.invert(stays.values)).to_pylist()
    files = []
    # Flattening fails if only some of the files have a deletion vector.
    for added in pa.table(table.get_add_actions(flatten=False)).to_pylist():
        values = {name: added["partition"][name] for name in about.partition_columns}
        partition = {name: None if one is None else str(one) for name, one in values.items()}
        path = relative(added["path"])
        size, written = added["size_bytes"], added["modification_time"]
        files.append(DataFile(path, size, written, partition, deleted.pop(path, [])))
    if deleted:
        raise ValueError(f"a deletion vector belongs to no file: {min(deleted)}")
    return Snapshot([field.name for field in table.schema().fields], sorted(features), files)


if __name__ == "__main__":
    try:
        print(json.dumps(asdict(read_log(sys.argv[1], json.loads(sys.argv[2])))))
    except Exception as error:  # deltalake's own, which share no class
        sys.exit(str(error))
