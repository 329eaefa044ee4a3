"""The parts of a self-contained HTML page."""

import base64
import io
import re
from collections.abc import Iterable
from html import escape

import matplotlib
from matplotlib.figure import Figure

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 72rem; margin: 2rem auto; padding: 0 1rem;
       color: #222; background: white }}
img {{ max-width: 100% }}
figure {{ display: inline-block; margin: 0 1rem 1rem 0 }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums }}
th, td {{ padding: .2rem 1.4rem .2rem 0; border-bottom: 1px solid #ddd; text-align: left }}
.note {{ color: #555; max-width: 50rem }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def page(title: str, body: str) -> str:
    """The title is text, and the body is HTML."""
    return _PAGE.format(title=escape(title), body=body)


def is_page(content: bytes, title: str) -> bool:
    """Whether `page` made it, with a title that matches that regular expression."""
    head = re.escape(_PAGE.partition("{title}")[0])
    return bool(re.match(f"{head}(?:{title})</title>".encode(), content))


def table(heading: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """Cells are HTML, already escaped."""

    def row(tag: str, cells: Iterable[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{cell}</{tag}>" for cell in cells) + "</tr>\n"

    return f"<table>{row('th', heading)}{''.join(row('td', cells) for cells in rows)}</table>"


def svg(figure: Figure) -> bytes:
    """The same figure gives the same bytes."""
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "alphazero-jax"}):
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def image(drawing: bytes, description: str) -> str:
    data = base64.b64encode(drawing).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'
