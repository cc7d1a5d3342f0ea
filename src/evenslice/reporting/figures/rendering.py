"""A drawing as SVG for the page, and as PNG and PDF."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font

from evenslice.reporting.figures.style import INK, PAPER, RULE, SOFT, STYLE, Drawing
from evenslice.reporting.names import titles_of
from evenslice.reporting.pictures import Picture
from evenslice.reporting.results import Results
from evenslice.reporting.topics import Topic

Draw = Callable[[Results], Drawing | None]

_PAGE_COLOURS = {INK: "ink", SOFT: "soft", RULE: "rule", PAPER: "paper"}
OWN_FAMILY = "DejaVu Sans"


def render(
    study: Results, figures: Mapping[str, tuple[Topic, Draw]]
) -> Iterator[tuple[Picture, dict[str, bytes]]]:
    names = [*study.name_numbers, *titles_of(study).values()]
    families, missing = fonts_for(frozenset("".join(names)))
    # The page is drawn by the reader's browser, which may have fonts that this machine lacks.
    for_export = copy(study)
    for_export.undrawable = missing
    for name, (topic, draw) in figures.items():
        style = STYLE | {"font.family": families, "svg.hashsalt": f"{study.name}/{name}"}
        if len(families) > 1:  # only TrueType fonts can be embedded as type 42
            style["pdf.fonttype"] = 3
        with matplotlib.rc_context(style), warnings.catch_warnings(action="ignore"):
            if not (drawing := draw(study)):
                continue
            svg = _inline(_saved(drawing.figure, "svg").decode())
            figure = ((missing and draw(for_export)) or drawing).figure
            exported = {
                f"{name}.png": _saved(figure, "png"),
                f"{name}.pdf": _saved(figure, "pdf", metadata={"CreationDate": None}),
            }
        words = drawing.title, drawing.caption, drawing.description
        yield Picture(name, topic, *words, svg), exported


def _saved(figure: Figure, kind: str, **options: Any) -> bytes:
    figure.savefig(content := io.BytesIO(), format=kind, **options)
    figure.set_layout_engine(None)  # laying it out once is enough
    return content.getvalue()


def _inline(document: str) -> str:
    """Fits an SVG document into the page: in its colours, with no styles or ids of its own."""
    svg = document[document.index("<svg") :]
    svg = re.sub(r"<(metadata|style)\b.*?</\1>", "", svg, flags=re.DOTALL)
    # Matplotlib escapes < and > in a label, so this never touches one.
    return re.sub(r"\s*<[^>]*>", lambda tag: _inline_tag(" ".join(tag[0].split())), svg)


def _inline_tag(tag: str) -> str:
    if tag.startswith("<svg"):
        return re.sub(r'.*(viewBox="[^"]*").*', r'<svg aria-hidden="true" \1>', tag)
    if tag.startswith(("<g ", "<image ")):
        tag = re.sub(r' id="[^"]*"', "", tag)
    tag = re.sub(r"font-family: [^;\"]*;? ?", "", tag)
    for colour, name in _PAGE_COLOURS.items():
        tag = tag.replace(colour, f"var(--{name})")
    return tag


@cache
def fonts_for(letters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """The font families to draw with, and the letters that none of them has."""
    own = FT2Font(font_manager.findfont(OWN_FAMILY))
    families = [OWN_FAMILY]
    missing = {one for one in letters if one.isprintable() and not own.get_char_index(ord(one))}
    for path in sorted(font_manager.findSystemFonts() if missing else [], key=_plainest_first):
        # A font may be damaged, or hold only bitmaps.
        with suppress(OSError, RuntimeError, NotImplementedError):
            font = FT2Font(path)
            if found := {letter for letter in missing if font.get_char_index(ord(letter))}:
                font_manager.fontManager.addfont(path)
                families.append(font.family_name)
                missing -= found
        if not missing:
            break
    return families, frozenset(missing)


def _plainest_first(path: str) -> tuple[bool, bool, str]:
    return "Regular" not in path, "Sans" not in path, path
