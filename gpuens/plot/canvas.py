"""Axes, and users' text on them."""

import unicodedata
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from gpuens.explain.description import printable

BLUE = "#4878a8"


def axes_or_new(ax: Any, width: float, height: float) -> Any:
    if ax is not None:
        return ax
    import matplotlib.pyplot

    return matplotlib.pyplot.subplots(figsize=(width, height), layout="constrained")[1]


def shortened(text: str, room: int) -> str:
    """Keep both ends of a long name, where names differ most. An East Asian letter takes the room of two."""
    text = printable(text)
    widths = [1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text]
    if sum(widths) <= room:
        return text
    head, tail = (sum(total < room / 2 for total in accumulate(side)) for side in (widths, widths[::-1]))
    return f"{text[:head]}…{text[len(text) - tail :]}"


def literal(texts: Iterable[str]) -> dict[str, Any]:
    """Return the properties under which these texts are not read as formulas, and each letter has a font."""
    from matplotlib import font_manager, rcParams

    def lacking(letters: set[int], font: Any) -> set[int]:
        return letters - font_manager.get_font(font).get_charmap().keys()

    families = list(rcParams["font.family"])
    missing = lacking(
        set(map(ord, "".join(texts).replace("\n", ""))), font_manager.findfont(font_manager.FontProperties())
    )
    plain = (font for font in font_manager.fontManager.ttflist if (font.style, font.weight) == ("normal", 400))
    for font in sorted(plain, key=lambda font: ("Sans" not in font.name, font.name)) if missing else ():
        if missing and "Last Resort" not in font.name and (rest := lacking(missing, font.fname)) != missing:
            families, missing = [*families, font.name], rest
    return {"parse_math": False, "usetex": False, "fontfamily": families}
