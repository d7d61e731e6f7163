"""The charts' common look, and a chart as inline SVG. No user's text is ever drawn."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import matplotlib as mpl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from worker.report.formats import percent

BLUE, PALE, ORANGE, GREY, INK, GREEN = "#1f5fbf", "#d5e3f7", "#d9620f", "#9aa5b4", "#4a5565", "#1a9c7a"
PAPER, _GRID = "#ffffff", "#eceff3"
# The page's style sheet gives each colour, so that charts follow the dark preference too.
_VARIABLES = {BLUE: "blue", PALE: "pale", ORANGE: "orange", GREY: "grey", INK: "soft", GREEN: "green"}
_VARIABLES |= {PAPER: "paper", _GRID: "line"}

_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "oddsmith",  # the same folder gives the same bytes
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.spines.left": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": _GRID,
    "xtick.color": INK,
    "ytick.color": INK,
    "xtick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handlelength": 1.4,
    "legend.columnspacing": 1.1,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.8,
    "lines.markersize": 5,
    "timezone": "UTC",
}
# For ticks of years, months, days, hours, minutes and seconds.
_DATES = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%M:%S"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%M:%S"],
    "offset_formats": ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))
# Group ids would repeat from chart to chart, and the page's own font is the better one.
_UNWANTED = re.compile(r'(?<=<g) id="[^"]*"|font-family: [^;"]*;? ?|\n *')


class Chart(NamedTuple):
    title: str
    reading: str
    """How to read it."""
    svg: Markup


@contextmanager
def style() -> Iterator[None]:
    """Draw inside this. A user's own matplotlib settings are set aside meanwhile."""
    with mpl.rc_context():
        mpl.rcdefaults()
        mpl.rcParams.update(_STYLE)
        yield


def panels(count: int = 1) -> list[Axes]:
    """A new chart's plotting areas, one above another."""
    margins = {"left": 0.17, "right": 0.955, "bottom": 0.15, "top": 0.89, "hspace": 0.65}
    return list(Figure((4.1, 2.9)).subplots(count, squeeze=False, gridspec_kw=margins)[:, 0])


def svg(axes: Axes) -> Markup:
    """The chart that these axes are in, with their legend above it."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    handles, labels = axes.get_legend_handles_labels()
    tight = {"handlelength": 0.8, "columnspacing": 0.7, "handletextpad": 0.4} if len(labels) > 4 else {}
    figure.legend(handles, labels, loc="upper right", ncols=5, borderaxespad=0.1, **tight)
    written = io.StringIO()
    figure.savefig(written, format="svg", metadata=_NO_METADATA, transparent=True)
    text = written.getvalue()
    for color, name in _VARIABLES.items():
        text = text.replace(f": {color}", f": var(--{name})")
    return Markup(_UNWANTED.sub(" ", text[text.index("<svg") :]))


def shares(axis: Axis, log: bool = False) -> None:
    axis.set_major_locator(LogLocator(numticks=7) if log else MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda share, _: percent(share)))


def counts(axis: Axis, ticks: int) -> None:
    axis.set_major_locator(LogLocator(numticks=ticks))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter("{x:,.0f}")


def dates(axis: Axis) -> None:
    locator = AutoDateLocator(minticks=3, maxticks=6)  # type: ignore[no-untyped-call]
    axis.set_major_locator(locator)
    axis.set_major_formatter(ConciseDateFormatter(locator, **_DATES))  # type: ignore[no-untyped-call]
