"""A matplotlib figure that retains its style, with helpers to create and save figures."""

import contextlib
import io
import math
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from wanderlust.utils.errors import UserError, suggest_name
from wanderlust.utils.files import expand_path, prepare_output_path, write_atomically

FIGURE_SUFFIXES = (".png", ".svg", ".pdf")
_DEFAULT_STYLE: dict[Any, Any] = {
    "pdf.fonttype": 42,  # publishers reject matplotlib's default Type 3 fonts
    "ps.fonttype": 42,
    "savefig.dpi": 130,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "lines.linewidth": 1.8,
    "legend.frameon": False,
}


class StyledFigure(Figure):
    """A figure that stores the rcParams at its creation, because matplotlib reads some of them only in `savefig`.

    `size` is (width, height) in inches. `notes` are warnings about data that the figure omits or approximates.
    """

    def __init__(self, size: tuple[float, float], notes: Sequence[str] = ()) -> None:
        super().__init__(figsize=size, layout="constrained")
        self.notes = list(notes)
        self._rc_params = {key: value for key, value in dict.items(matplotlib.rcParams) if key != "backend"}

    def savefig(self, fname: Any, **options: Any) -> None:
        # PdfPages embeds fonts on close, with the font type that is current then, so each page must use that type.
        overrides: Any = {"pdf.fonttype": matplotlib.rcParams["pdf.fonttype"]} if isinstance(fname, PdfPages) else {}
        with matplotlib.rc_context(self._rc_params | overrides):
            super().savefig(fname, **options)

    def add_footnote(self, text: str) -> None:
        """Add `text` below the axes, unless it is empty."""
        if text:
            self.supxlabel(text, fontsize="small", wrap=True)

    def render_png(self, dpi: int = 100) -> bytes:
        """Return the figure as PNG data at `dpi` dots per inch."""
        stream = io.BytesIO()
        self.savefig(stream, format="png", dpi=dpi)
        return stream.getvalue()

    _repr_png_ = render_png  # IPython's display hook


def read_style(style: str | os.PathLike[str]) -> dict[Any, Any]:
    """Return the rcParams of `style`, which is the path of a style file or the name of a built-in style."""
    if not os.path.isfile(path := expand_path(style)):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        if style in matplotlib.style.available:
            return dict(matplotlib.style.library[str(style)])
        raise UserError(f"there is no style file {style}. {suggest_name(str(style), matplotlib.style.available)}")
    try:
        rc_params = matplotlib.rc_params_from_file(path, fail_on_error=True, use_default_template=False)
    except (ValueError, OSError) as error:
        raise UserError(f"{path} is not a matplotlib style: {error}") from error
    if not rc_params:
        raise UserError(f"{path} has no matplotlib setting, such as the line `font.size: 8`")
    return dict(rc_params)


@contextlib.contextmanager
def use_style(rc_params: dict[Any, Any] | None = None) -> Iterator[None]:
    """Apply the default style, overridden by `rc_params`. All figures are drawn in this context."""
    with matplotlib.style.context([_DEFAULT_STYLE, rc_params or {}]):
        yield


def make_si_formatter() -> EngFormatter:
    """Return a number formatter with SI prefixes, as in 600k and 1.5M."""
    return EngFormatter(sep="")


def get_panel_size(panel_count: int) -> tuple[float, float]:
    """Return the (width, height) in inches of one panel in a figure with `panel_count` panels."""
    return {1: (6.0, 4.0), 2: (5.4, 3.7), 4: (5.4, 3.3)}.get(panel_count, (4.1, 3.1))


def create_panels(
    panel_count: int, panel_size: tuple[float, float], column_count: int | None = None
) -> tuple[StyledFigure, list[Axes]]:
    """Create a figure with `panel_count` axes of `panel_size` inches each, in at most `column_count` columns."""
    column_count = min(panel_count, column_count or (2 if panel_count == 4 else 3))
    row_count = math.ceil(panel_count / column_count)
    figure = StyledFigure((panel_size[0] * column_count, panel_size[1] * row_count))
    return figure, [figure.add_subplot(row_count, column_count, index + 1) for index in range(panel_count)]


def save_figure(figure: Figure, path: Path) -> None:
    """Write `figure` atomically to `path`, whose suffix selects the format."""
    prepare_output_path(path, FIGURE_SUFFIXES)
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path)
