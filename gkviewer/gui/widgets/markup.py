"""The pieces of the inspector's rich text. All that comes from a file or a rule passes through `text`."""

import html
from collections.abc import Iterable, Mapping
from itertools import islice, starmap

from gkviewer.drawing.labels import is_weight, source_text
from gkviewer.drawing.type_text import short_type
from gkviewer.ir.node import Node
from gkviewer.ir.types import TupleType, Type
from gkviewer.ops.operator import Kind, operator_of
from gkviewer.render.theme import MONO, Theme
from gkviewer.support.text import one_line

MAX_ROWS = 40


def style_sheet(theme: Theme) -> str:
    tones = {"muted": "muted", "good": "added", "bad": "removed", "warn": "warning"}
    return f"""
        h2 {{ font-size: 16px; font-weight: 600; margin: 0; }}
        p {{ margin: 4px 0; }}
        b {{ font-weight: 600; }}
        td {{ padding: 2px 10px 2px 0; }}
        a {{ color: {theme["accent"].name()}; text-decoration: none; }}
        code {{ font-family: "{MONO}"; font-size: 12px; }}
        .heading {{ color: {theme["muted"].name()}; font-size: 11px; font-weight: 600; margin: 16px 0 3px; }}
        .small {{ font-size: 12px; }}
        .chosen {{ background: {theme["selection"].name()}; }}
        .reasons td {{ padding: 6px 8px; }}
        .pattern {{ background: {theme["window"].name()}; }}
        .pattern td {{ padding: 7px 9px; }}
    """ + "".join(f".{tone} {{ color: {theme[colour].name()}; }}" for tone, colour in tones.items())


def text(value: object, limit: int = 400) -> str:
    return html.escape(one_line(str(value), limit))


def tooltip(value: str) -> str:
    """Qt guesses whether a tooltip is markup, so a name from a file has to be made into markup."""
    return f"<p>{text(value, 2000)}</p>"


def code(value: object, limit: int = 400) -> str:
    return f"<code>{text(value, limit)}</code>"


def muted(markup: str) -> str:
    return f"<span class='muted'>{markup}</span>"


def section(title: str, body: str) -> str:
    """A heading and its body, or nothing if the body is empty."""
    return f"<p class='heading'>{title.upper()}</p>{body}" if body else ""


def table(rows: Iterable[tuple[str, str]], total: int | None = None, most: int = MAX_ROWS) -> str:
    """A table of two columns, cut after `most` rows. With the `total` given, the rows left out are never made."""
    listed = list(rows if total is None else islice(rows, most))
    more = (total or len(listed)) - most
    if more > 0:
        listed[most:] = [("", muted(f"and {more:,} more"))]
    cells = "".join(starmap(_table_row, listed))
    return f"<table cellspacing='0' width='100%'>{cells}</table>" if cells else ""


def _table_row(key: str, value: str) -> str:
    """No value is left empty, since Qt would then drop the margin of whatever follows the table."""
    return f"<tr><td style='white-space:nowrap'>{key}</td><td width='100%'>{value or '&nbsp;'}</td></tr>"


def paragraphs(entries: Iterable[str], total: int) -> str:
    """For entries that need the page's whole width. Those past MAX_ROWS are never made."""
    more = [muted(f"and {total - MAX_ROWS:,} more")] if total > MAX_ROWS else []
    return "".join(f"<p>{entry}</p>" for entry in (*islice(entries, MAX_ROWS), *more))


def fact_table(facts: Mapping[str, object]) -> str:
    return table((muted(text(key, 24)), text(value)) for key, value in facts.items() if value not in (None, ""))


def step_link(number: int, words: str, node: int | None = None) -> str:
    return f"<a href='step:{number}/{'' if node is None else node}'>{text(words, 160)}</a>"


def link(node: Node, step: int | None = None, words: str = "") -> str:
    """A link that selects the node and, if one is given, goes to a step. Without `words`, it shows the node's name."""
    name = source_text(node) if operator_of(node).kind is Kind.SOURCE else node.shown_name
    target = f"node:{node.id}" if step is None else f"step:{step}/{node.id}"
    value = f" = {text(name)}" if words and node.op == "Const" and not is_weight(node) else ""
    return f"<a href='{target}'>{text(words or name, 120)}</a>{value}"


def type_markup(type_: Type) -> str:
    """A type in full, since a page can wrap it. Only a long tuple is summed up."""
    return muted(code(short_type(type_) if isinstance(type_, TupleType) else type_))


def typed_link(node: Node) -> str:
    return f"{link(node)} {type_markup(node.type)}"


def explained(markup: str, about: str) -> str:
    """The markup with a tooltip, if there is anything to say."""
    return f'<span title="{html.escape(tooltip(" ".join(about.split())))}">{markup}</span>' if about else markup
