"""The decoder for models of encodings 1 and 2, and for the deletion lists of those releases."""

import re
from dataclasses import dataclass
from datetime import datetime, time
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenslice.datasets.formats.frames import frame_grid
from evenslice.datasets.formats.grid import SheetValues, Values
from evenslice.datasets.formats.spelling import TEXT, is_plain, spell_all
from evenslice.datasets.tables.columns import Column
from evenslice.datasets.tables.notation import Notation


def other_spellings(ids: Column) -> pd.Series | None:
    """Typed ids as the deletion lists of version 0.1 spell them. None if they are plain."""
    if all(map(is_plain, ids.parts)):
        return None
    return ids.under(FormerNotation(decimal=ids.notation.decimal)).series()


@dataclass(frozen=True)
class FormerNotation(Notation):
    # In encoding 1, the category 3.0 is not 3, and a date cannot be listed as missing.
    encoding: int = 2

    @cached_property
    def missing_pattern(self) -> str:
        return "|".join(map(re.escape, ["", *self.missing]))

    def category(self, text: str) -> str:
        if self.is_missing(text):
            return ""
        if text.lower() in {"true", "false"}:
            return text.lower()
        whole = re.fullmatch(rf"(-?[0-9]+){re.escape(self.decimal)}0+", text)
        return whole[1] if whole and self.encoding > 1 else text

    def spell(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        (values,) = frame_grid("", pd.DataFrame({"cell": [value]})).columns.values()
        return str(self.spell_all(values)[0].as_py())

    def spell_all(self, values: Values) -> pa.ChunkedArray:
        if isinstance(values, SheetValues):
            return pa.chunked_array([list(map(self._spell_in_sheet, values))], TEXT)
        if isinstance(values, list):
            return pa.chunked_array(pd.Series(values, dtype=object).astype("str").fillna(""))
        kind = values.type
        if isinstance(kind, pa.BaseExtensionType) and not isinstance(kind, pa.UuidType):
            return self.spell_all(values.cast(kind.storage_type))
        if pa.types.is_nested(kind) or pa.types.is_binary(kind) or pa.types.is_interval(kind):
            return self.spell_all([None if v is None else str(v) for v in values.to_pylist()])
        if pa.types.is_fixed_size_binary(kind) or pa.types.is_large_binary(kind):
            return spell_all(values)
        if isinstance(kind, pa.UuidType) or pa.types.is_boolean(kind):
            return spell_all(values)
        texts = values.cast(TEXT).fill_null("")
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return pc.replace_substring(pc.replace_substring(texts, "nan", ""), ".", self.decimal)
        return texts

    def _spell_in_sheet(self, value: Any) -> str:
        if isinstance(value, float):
            text = str(int(value)) if value.is_integer() else str(value)
            return text.replace(".", self.decimal)
        if type(value) is datetime and value.time() == time():
            return str(value.date())
        return str(value)
