"""`--json`: one object on standard output, and nothing else there."""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evenslice.errors import EvensliceError, message_of
from evenslice.store.files import versioned

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass
class Reply:
    is_wanted: bool
    # A command fills this in as it goes, so after a failure it shows what was done.
    answer: "BaseModel | None" = None
    error: str | None = None


@contextmanager
def answering(as_json: bool) -> Iterator[Reply]:
    reply = Reply(as_json)
    if not as_json:
        yield reply
        return
    stdout = os.dup(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    try:
        yield reply
    except (EvensliceError, OSError) as error:
        reply.error = message_of(error)
        raise
    except Exception as error:  # a fault of ours must not pass for success
        reply.error = repr(error)
        raise
    finally:
        sys.stdout.flush()
        answer = reply.answer.model_dump() if reply.answer else {}
        with open(stdout, "w") as file:
            print(json.dumps(versioned(answer | {"error": reply.error})), file=file)
