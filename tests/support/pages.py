"""The code blocks of the manual, which tests run as they stand."""

import re

from project import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
