"""Self-contained HTML pages, from the files in `templates/`. All that goes into one is escaped."""

import base64
import io
import re
from typing import Any

import jinja2
import matplotlib
from matplotlib.figure import Figure

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("alphazero_jax.reports"),
    autoescape=True,
    trim_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["base64"] = lambda content: base64.b64encode(content).decode()


def page(template: str, title: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(title=title, **values)


def is_page(content: bytes, title: str) -> bool:
    """Returns whether `page` made it, with a title that matches that regular expression."""
    head = re.escape(page("page", "").partition("</title>")[0])
    return bool(re.match(f"{head}(?:{title})</title>".encode(), content))


def svg(figure: Figure) -> bytes:
    """Returns a figure as SVG. The same figure gives the same bytes."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "alphazero-jax"}):
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
