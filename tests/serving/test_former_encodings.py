"""Models of earlier encodings get the inputs that they were trained on."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from evenslice.config.dataset import Dataset
from evenslice.serving.rows import RowEncoder

SETTINGS = Dataset(table="t.csv", label="y", missing=["-999", "1900-01-01"])
# The encoding, the column's type, a cell, and the value that version 0.2 gives it.
RELEASED = [
    (2, "category", "Yes", 153519360138329.0),
    (2, "category", "yes", 194695437037503.0),
    (2, "category", "TRUE", 240496489515756.0),
    (2, "category", 1, 183138381330138.0),
    (2, "category", "1.0", 183138381330138.0),
    (1, "category", "1.0", 275523477904598.0),
    (2, "category", 40000000011.0, 94300524790403.0),
    (2, "category", "#DIV/0!", 178852885116182.0),
    (2, "category", None, 270698420956681.0),
    (2, "number", timedelta(seconds=2), 2000000.0),
    (2, "number", "-999.0", -999.0),
    (2, "date", "1900-01-01", np.nan),
    (1, "date", "1900-01-01", -25567.0),
]


@pytest.mark.filterwarnings("ignore::evenslice.DataWarning")
@pytest.mark.parametrize(("encoding", "kind", "cell", "value"), RELEASED)
def test_a_cell_is_encoded_as_the_released_version_did(encoding, kind, cell, value):
    description = {"types": {"X": kind}, "code_lengths": {}, "encoding": encoding}
    encode = RowEncoder(SETTINGS, description, {})
    for rows in ({"X": cell}, pd.DataFrame({"X": [cell] * 30})):
        np.testing.assert_array_equal(encode(rows), value)
