"""The page in Chromium, with 30 classes whose names are long or not Latin."""

import os
import re
import shutil
from itertools import combinations
from unittest.mock import patch

import numpy as np
import pytest
from invented import Arm, invented, night, page_of, serve

from evenslice.reporting.figures import served_figures, study_figures

pytestmark = pytest.mark.slow

NAMES = [f"A tumour of the upper outer quadrant, of stage {n}, not specified" for n in range(22)]
NAMES += [
    "急性心筋梗塞",
    "慢性閉塞性肺疾患の急性増悪、詳細不明のものおよびその他の合併症",
    "고혈압성 심장질환",
]
NAMES += ["उच्च रक्तचाप से संबंधित हृदय रोग", "فشل كلوي حاد", "Астма", "W" * 90, "</svg><b>"]
PHONE, LAPTOP, A4 = (360, 740), (1280, 800), (700, 1000)

BOXES = "all => all.map(one => one.getBoundingClientRect().toJSON())"
# For each text: its size as drawn, its colour, and the colour behind it.
TEXTS = """() => [...document.querySelectorAll("body *")]
  .filter(one => [...one.childNodes].some(n => n.nodeType == 3 && n.data.trim()))
  .filter(one => one.checkVisibility())
  .map(one => {
    const style = getComputedStyle(one), isDrawn = one instanceof SVGElement;
    const matrix = isDrawn ? one.getScreenCTM() : {a: 1, b: 0};
    let behind = one;
    while (getComputedStyle(behind).backgroundColor == "rgba(0, 0, 0, 0)")
      behind = behind.parentElement;
    const size = parseFloat(style.fontSize) * Math.hypot(matrix.a, matrix.b);
    return [size, isDrawn ? style.fill : style.color, getComputedStyle(behind).backgroundColor];
  })"""


# Each word, or number with its unit, that is drawn on more than one line.
BROKEN = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), found = [];
  for (let node; node = walker.nextNode();) {
    if (node.parentElement.closest("svg, pre, .unseen")) continue;
    const isName = node.parentElement.closest("code");
    const whole = isName ? /[\\w-]+/g : /[\\d-]{10}|[\\d.]+\\ss\\b|[\\w%.]+/g;
    for (const word of node.data.matchAll(whole)) {
      const range = new Range();
      range.setStart(node, word.index);
      range.setEnd(node, word.index + word[0].length);
      const lines = new Set([...range.getClientRects()].map(box => Math.round(box.top)));
      if (lines.size > 1 && word[0].length < 25) found.push(word[0]);
    }
  }
  return found;
}"""


def only_svg(figure, file, format, **options):
    """The page needs no PNG or PDF, which take most of the time."""
    if format == "svg":
        figure.canvas.print_figure(file, format=format)


@patch("matplotlib.figure.Figure.savefig", only_svg)
def write_pages(folder):
    """A page with advice, one with none, and one with a served model."""
    random, sizes = np.random.default_rng(0), np.geomspace(60, 8, 30).astype(int)
    cells = {
        f"{name}|{site}": (size, size)
        for name, size in zip(NAMES, sizes, strict=True)
        for site in ["東京", "दिल्ली"]
    }
    kinds = {"monolith-adjusted": "monolith", "sisa": "sharded", "even": "even"}
    arms = {
        name: Arm(list(random.uniform(0.1, 0.5, len(cells))), 5 + at / 10, kind=kind)
        for at, (name, kind) in enumerate(kinds.items())
    }
    study = invented(cells, arms)
    drawn = [picture for picture, _ in study_figures(study)]
    (folder / "advice.html").write_text(page_of(study, drawn))
    alone = invented(cells, {"even": arms["even"]})
    (folder / "no-advice.html").write_text(page_of(alone))
    nights = [night(f"2026-03-{day:02}", 0.9, {"g=東京": 0.9 - day / 100}) for day in range(1, 29)]
    serve(study, cells, "even", arms["even"].errors, nights=nights)
    drawn += [picture for picture, _ in served_figures(study)]
    (folder / "served.html").write_text(page_of(study, drawn))


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    browser = os.getenv("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("needs chromium on the PATH, or in $CHROMIUM")
    from playwright.sync_api import sync_playwright

    write_pages(folder := tmp_path_factory.mktemp("page"))

    def show(size, media="screen", scheme="light", unfold=False, name="served"):
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.emulate_media(media=media, color_scheme=scheme)
        page.goto((folder / f"{name}.html").as_uri())
        if unfold:
            page.eval_on_selector_all("details", "all => all.forEach(one => one.open = true)")
        page.evaluate("new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
        return page

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page()
        yield show


def boxes(within, selector):
    return within.locator(selector).evaluate_all(BOXES)


def test_the_first_screen_holds_the_verdict_the_picture_the_table_and_the_lines(show):
    page = show(LAPTOP, name="advice")
    first = boxes(page, ".first :is(.verdict, svg, table, pre)")
    assert len(first) == 4 and max(box["bottom"] for box in first) <= LAPTOP[1]
    links = page.locator("nav a").evaluate_all("all => all.map(one => one.hash.slice(1))")
    ids = page.locator("[id]").evaluate_all("all => all.map(one => one.id)")
    assert len(links) >= 7 and {*links} <= {*ids} and len(ids) == len({*ids})


def test_once_a_model_is_served_the_first_screen_holds_its_catches_groups_and_nights(show):
    page = show(LAPTOP)
    first = boxes(page, ".served :is(.verdict, svg, table)")
    assert len(first) == 3 and max(box["bottom"] for box in first) <= LAPTOP[1]
    assert "g=東京" in page.locator(".served table").inner_text()


def test_a_wide_table_on_a_phone_says_so_and_keeps_its_row_names(show):
    page = show(PHONE, unfold=True)
    scrolled = page.locator(".wide").evaluate_all(
        """all => all.map(one => {
          one.scrollLeft = 10000;
          const name = one.querySelector("tbody th").getBoundingClientRect();
          return [one.scrollLeft > 1, one.previousElementSibling.checkVisibility(), name.left];
        })"""
    )
    assert {is_wide for is_wide, *_ in scrolled} == {True, False}
    assert all(is_wide == says_so and left >= 0 for is_wide, says_so, left in scrolled)


@pytest.mark.parametrize("distance", [40, 130, 10_000])
def test_a_table_s_fixed_column_never_covers_part_of_a_number(show, distance):
    page = show(PHONE, unfold=True)
    page.eval_on_selector_all(".wide", f"all => all.forEach(one => one.scrollLeft = {distance})")
    cut = page.locator(".wide tbody tr:first-child").evaluate_all(
        """rows => rows.flatMap(row => {
          const edge = row.cells[0].getBoundingClientRect().right;
          return [...row.querySelectorAll("td:not(.text)")].filter(cell => {
            const box = cell.getBoundingClientRect();
            return box.left < edge - 2 && box.right > edge + 2;
          }).map(cell => cell.innerText);
        })"""
    )
    assert cut == []


@pytest.mark.parametrize("name", ["advice", "no-advice"])
def test_on_a_phone_each_number_of_the_first_table_stands_under_its_heading(show, name):
    page = show(PHONE, name=name)
    headings = boxes(page, ".glance thead th:not(.name, .text)")
    numbers = boxes(page, ".glance tbody tr:first-child td:not(.text)")
    assert len(numbers) == 5
    assert [box["right"] for box in numbers] == pytest.approx([box["right"] for box in headings])


def test_the_way_back_to_the_contents_stays_in_view(show):
    page = show(PHONE, unfold=True)
    page.evaluate("document.getElementById('s.groups').scrollIntoView()")
    assert 0 < boxes(page, ".back")[0]["bottom"] <= PHONE[1]
    page.click(".back")
    assert 0 <= boxes(page, ".contents")[0]["bottom"] <= PHONE[1]


@pytest.mark.parametrize(("size", "media"), [((320, 640), "screen"), (A4, "print")])
def test_no_word_or_unit_breaks_across_lines(show, size, media):
    assert show(size, media, unfold=True).evaluate(BROKEN) == []


def test_a_phone_shows_readable_text_and_a_number_of_every_table(show):
    page = show(PHONE, unfold=True)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE[0]
    assert min(size for size, *_ in page.evaluate(TEXTS)) >= 10.5
    assert max(box["right"] for box in boxes(page, ".glance td")) <= PHONE[0]
    for table in page.locator("table:has(td:not(.text))").all():
        assert min(box["right"] for box in boxes(table, "td:not(.text)")) <= PHONE[0]


def test_every_class_is_drawn_under_a_name_of_its_own_and_no_labels_collide(show):
    page = show(PHONE)
    drawn = page.locator("[data-file$='/errors'] text").all_text_contents()
    classes = {text.rpartition(", n=")[0] for text in drawn if ", n=" in text}
    assert len(classes) == 30 and {"고혈압성 심장질환", "</svg><b>"} <= classes
    for figure in page.locator("svg").all():
        frame, labels = figure.bounding_box(), boxes(figure, "text")
        assert max(box["right"] for box in labels) <= frame["x"] + frame["width"] + 1
        for one, other in combinations(labels, 2):
            across = min(one["right"], other["right"]) - max(one["left"], other["left"])
            down = min(one["bottom"], other["bottom"]) - max(one["top"], other["top"])
            assert across <= 1 or down <= 4  # a line's box is taller than its letters


def luminance(colour):
    shares = np.array(re.findall(r"\d+", colour)[:3], float) / 255
    linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
    return linear @ [0.2126, 0.7152, 0.0722]


@pytest.mark.parametrize(
    ("media", "scheme", "is_dark"),
    [("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)],
)
def test_all_text_has_the_contrast_that_wcag_asks_for(show, media, scheme, is_dark):
    texts = show(LAPTOP, media, scheme).evaluate(TEXTS)
    for ink, paper in {(luminance(ink), luminance(paper)) for _, ink, paper in texts}:
        assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5
        assert (paper < ink) == is_dark


def test_print_loses_no_folded_table_and_no_column(show):
    page = show(A4, "print")
    assert page.locator("details:not([open]) table").count() >= 3
    assert all(page.locator("table").evaluate_all("all => all.map(one => one.checkVisibility())"))
    assert max(box["right"] for box in boxes(page, "table, svg")) <= A4[0]


def test_a_screen_reader_gets_each_figure_s_numbers_and_each_table_s_headings(show):
    """On a phone, where the first table is laid out as a grid."""
    page = show(PHONE)
    tree = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    nodes = [(n["role"]["value"], n.get("name", {}).get("value")) for n in tree if not n["ignored"]]
    described = [name for role, name in nodes if role == "image"]
    assert len(described) == page.locator("svg").count() >= 6
    assert all(re.search(r"\d%", name) for name in described), described
    tables = [name for role, name in nodes if role == "table"]
    assert len(tables) == page.locator("table:visible").count() and all(tables)
    assert ("columnheader", "error in worst tenth of groups") in nodes
    assert ("rowheader", "monolith-adjusted one model on all records") in nodes
