"""A query on PostgreSQL, through ADBC."""

import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from evenslice.datasets.formats.grid import Values
from evenslice.datasets.sources.part import query_failed
from evenslice.errors import EvensliceError

PREFIXES = "postgresql://", "postgres://"
_PASSWORDS = re.compile(r"://[^:]*:(.*)@|password=([^&]*)", re.DOTALL)
_TOKEN = re.compile(
    r"""(?P<filler>[\s;]|--[^\n]*|/\*.*?\*/)|[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|"""
    r"(?P<tag>\$\w*\$).*?(?P=tag)|\w[\w$]*|.",
    re.DOTALL,
)

# The driver would misread some types, so the server converts them first. {0} is the column.
_FINITE = (
    "case {0} when 'infinity' then '9999-12-31' when '-infinity' then '0001-01-01' else {0} end"
)
_WITHOUT_ZEROS = r"regexp_replace({0}::numeric::text, '[.]0*$|([.][0-9]*[1-9])0+$', E'\\1')"
_CONVERSIONS = {
    # It would give 417.00, and money in cents.
    **dict.fromkeys(["numeric", "money"], _WITHOUT_ZEROS),
    # It would overflow at infinity.
    **dict.fromkeys(["date", "timestamp without time zone", "timestamp with time zone"], _FINITE),
    # It would give the upper half of the range as negative numbers.
    "oid": "{0}::bigint",
}
# For a type that the driver does not know, such as inet or a range: the text that psql shows.
_AS_SHOWN = "concat({0})"


def results(
    variable: str, url: str, query: str, part_rows: int
) -> Iterator[tuple[list[str], list[Values]]]:
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise EvensliceError(
            "A query on PostgreSQL needs the databases extra. In evenslice's own folder, run "
            "`pip install '.[databases]'`."
        ) from None
    os.environ.setdefault("PGCONNECT_TIMEOUT", "30")  # or a silent server would hold up requests
    try:
        with dbapi.connect(url) as connection, connection.cursor() as cursor:
            cursor.execute("set transaction read only")
            header, converting = _with_conversions(cursor, _bare(query))
            cursor.execute(converting)
            waiting: list[pa.RecordBatch] = []
            for batch in cursor.fetch_record_batch():
                waiting.append(batch)
                if sum(map(len, waiting)) >= part_rows:
                    yield header, pa.Table.from_batches(waiting).columns
                    waiting = []
            if waiting:
                yield header, pa.Table.from_batches(waiting).columns
    except (dbapi.Error, pa.ArrowException, OSError) as error:
        raise query_failed(variable, _without_password(str(error), url)) from None


def _bare(query: str) -> str:
    """Drop the query's last semicolon and comments, so that it can stand inside another."""
    ends = [token.end() for token in _TOKEN.finditer(query) if not token["filler"]]
    return query[: max(ends, default=0)]


def _with_conversions(cursor: Any, query: str) -> tuple[list[str], str]:
    """Return the columns' names, and a query that gives each in a type that arrives intact.

    Under `limit 0` the server plans a query, and does not run it.
    """
    cursor.execute(no_rows := f"select * from ({query}) as q limit 0")
    schema = cursor.fetch_arrow_table().schema
    names = [f"c{number}" for number in range(len(schema))]
    renamed = f"q({', '.join(names)})"
    # A domain's type is named after the domain, but that of `coalesce` is the one beneath.
    kinds = ", ".join(f"pg_typeof(coalesce({name}, null))::text" for name in names)
    cursor.execute(
        f"select array[{kinds}] from ({no_rows}) {renamed} right join (select) o on true"
    )
    selected = []
    for name, field, kind in zip(names, schema, cursor.fetchone()[0], strict=True):
        is_unknown = isinstance(field.type, pa.OpaqueType)
        selected.append(_CONVERSIONS.get(kind, _AS_SHOWN if is_unknown else "{0}").format(name))
    return schema.names, f"select {', '.join(selected)} from ({query}) as {renamed}"


def _without_password(message: str, url: str) -> str:
    """Hide the password. A driver quotes an address that it cannot parse, or parts of it."""
    for password in (one for found in _PASSWORDS.findall(url) for one in found if one):
        for secret in (password, *re.findall(r"\w+", f"{password} {unquote(password)}")):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", message)
    return message
