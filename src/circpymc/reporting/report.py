"""`report`: one self-contained HTML page."""

import base64
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2
import pandas as pd
from markupsafe import Markup
from matplotlib.figure import Figure

from circpymc.errors import ConvergenceWarning
from circpymc.files import PathLike, check_writable, write_atomically
from circpymc.inference.findings import number
from circpymc.plots.style import to_bytes
from circpymc.reporting.methods import methods
from circpymc.reporting.sections import Contents, Item
from circpymc.validation.compare import Fits, name_fits
from circpymc.validation.sbc import Calibration

TITLE = "Circular inference analysis"
_MOST_ROWS = 400
_DPI = 150


def report(fits: Fits, path: PathLike, *, title: str = TITLE, sbc: Sequence[Calibration] = ()) -> Path:
    """Write the findings, data, comparison, estimates, contrasts, checks and methods as one page.

    The fit that predicts best is described in full, and so is the one that the group contrasts come
    from. Where a fit has group values, any of its pooled, group and hierarchical levels that is
    missing is fitted, to show the contrasts across them.

    Parameters
    ----------
    fits : Fit, or a list or dict of fits of the same responses
    path : path
        The HTML file. It needs no other file and no network.
    title : str
    sbc : list of Calibration, optional
        Results of `circpymc.sbc` to include.

    Returns
    -------
    Path
    """
    named = name_fits(fits)
    check_writable(Path(path).expanduser().parent)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The page says so at its top.
        contents = Contents(named, [sbc] if isinstance(sbc, Calibration) else list(sbc))
    return write_atomically(path, render(contents, contents.sections(), title)[0].encode())


def render(contents: Contents, sections: Mapping[str, list[Item]], title: str) -> tuple[str, dict[str, bytes]]:
    """The page, and each of its figures as a PNG under its item's title."""
    images = {
        item.title: to_bytes(item.figure, "png", _DPI)
        for items in sections.values()
        for item in items
        if item.figure is not None
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters |= {
        "table": _table,
        "width": _width,
        "base64": lambda content: base64.b64encode(content).decode(),
    }
    page = environment.get_template("page.html.jinja").render(
        title=title,
        unconverged={name: fit.convergence.problems for name, fit in contents.fits.items() if not fit.converged},
        findings=contents.findings(),
        sections=sections,
        images=images,
        methods=methods(contents),
    )
    return page, images


def _width(figure: Figure) -> int:
    return round(figure.get_figwidth() * 100)


def _table(table: pd.DataFrame) -> Markup:
    flat = table.reset_index(drop=not any(table.index.names))
    return Markup(flat.to_html(index=False, border=0, na_rep="", float_format=number, max_rows=_MOST_ROWS, escape=True))
