"""The templates, and what they are given to turn names, figures and source into markup."""

import base64
import gzip
import hashlib
import re
import tomllib
from functools import cache
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from gkviewer.export.report.budget import MAX_SOURCE_CHARACTERS, MAX_SOURCE_LINES, MAX_TEXT
from gkviewer.export.report.template_cache import TemplateCache
from gkviewer.support import text as wording

_PLAIN_SPAN = re.compile(r'<span class="[nwpo]">([^<]*)</span>')


def resource(name: str) -> str:
    return (files("gkviewer.resources") / name).read_text(encoding="utf-8")


def _as_text(value: object) -> object:
    """Whatever a template prints is cut to length, with control and direction characters spelt out."""
    return wording.one_line(value, MAX_TEXT) if isinstance(value, str) and not isinstance(value, Markup) else value


@cache
def templates() -> Environment:
    environment = Environment(
        loader=FunctionLoader(lambda name: resource(f"report/{name}")),
        # This file has the settings and the filters that the compiled code depends on.
        bytecode_cache=TemplateCache(Path(__file__).read_text(encoding="utf-8")),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_text,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        bytes=wording.byte_size,
        counted=wording.count,
        duration=wording.duration,
        error=wording.error_text,
        highlighted=_highlighted,
        number="{:,}".format,
        prose=lambda text: " ".join(text.split()),
        sentence=wording.sentence,
        share=lambda part, whole: f"{100 * part / whole if whole else 0:.2f}%",
        short=wording.one_line,
        signed_duration=wording.signed_duration,
    )
    return environment


def _highlighted(source: str, language: str = "cuda") -> Markup:
    lines = source.splitlines()
    kept = "\n".join(lines[:MAX_SOURCE_LINES])[:MAX_SOURCE_CHARACTERS].splitlines()
    if kept != lines:
        kept.append(f"// Cut short here. It has {wording.count(len(lines), 'line')}.")
    text = "\n".join(wording.one_line(line.expandtabs(4), MAX_SOURCE_CHARACTERS) for line in kept)
    coloured = highlight(text, get_lexer_by_name(language), HtmlFormatter(nowrap=True))
    # Names, spaces and punctuation have no colour, and their spans would be most of the size.
    return Markup(_PLAIN_SPAN.sub(r"\1", coloured))


def packed(svg: bytes) -> Markup:
    """An SVG, gzipped and in base 64. The page's script unpacks it when its step is shown."""
    return Markup(base64.b64encode(gzip.compress(svg, compresslevel=6, mtime=0)).decode())


def style_sheet() -> Markup:
    """The page's CSS, with the window's light and dark colours."""
    light, dark = (_colours(name) for name in ("light", "dark"))
    return Markup(f"{light}\n@media (prefers-color-scheme: dark) {{ {dark} }}\n{resource('report/report.css')}")


def _colours(theme: str) -> str:
    values = tomllib.loads(resource(f"themes/{theme}.toml"))
    named = {name: value for name, value in (values | values["syntax"]).items() if isinstance(value, str)}
    return f":root {{ {' '.join(f'--{name}: {value};' for name, value in named.items())} }}"


def policy(style: str, script: str) -> Markup:
    """A Content-Security-Policy that allows only this very style sheet and script, and no fetching."""
    style_hash, script_hash = (base64.b64encode(hashlib.sha256(t.encode()).digest()).decode() for t in (style, script))
    return Markup(
        f"default-src 'none'; style-src 'sha256-{style_hash}'; script-src 'sha256-{script_hash}'; "
        "img-src blob:; base-uri 'none'; form-action 'none'"
    )
