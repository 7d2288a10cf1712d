"""The parts of a node's page that say what its file says: attributes, inputs, outputs and documentation."""

import re
from collections.abc import Iterator, Sequence

from gkviewer.formats.operator_doc import OperatorDoc, Port, port_at
from gkviewer.gui.widgets.markup import code, explained, link, muted, paragraphs, section, table, text, type_markup
from gkviewer.ir.file_facts import WrittenNode
from gkviewer.ir.node import Node
from gkviewer.ir.types import TupleType
from gkviewer.trace.history import Snapshot

_LONGEST_PARAGRAPH = 4000
_FIRST_SENTENCE = re.compile(r".*?[.:](?=\s|$)")
_QUOTED = re.compile(r"`([^`]+)`")
_MARKDOWN_LINK = re.compile(r"\[([^][]+)\]\([^()\s]+\)")
_LIST_ITEM = re.compile(r"\n(?=\s*(?:[*-]|\d+[.)])\s)")


def attributes_section(written: WrittenNode, doc: OperatorDoc | None) -> str:
    """Those that the file gives, and then the defaults of those that it leaves out."""
    settings = doc.attributes if doc else {}

    def key(name: str) -> str:
        return explained(muted(text(name, 24)), settings[name].about if name in settings else "")

    rows = [(key(name), text(value)) for name, value in written.attributes.items()]
    for name, setting in sorted(settings.items()):
        if setting.default and name not in written.attributes:
            rows.append((key(name), muted(f"{text(setting.default)}, by default")))
    return section("Attributes", table(rows))


def inputs_section(written: WrittenNode, doc: OperatorDoc | None, graph: Snapshot, title: str) -> str:
    """Each under the operator's name for it. One that has gone by this step links to the graph as loaded."""
    ports = doc.inputs if doc else [Port(role, "") for role in written.roles]
    loaded = graph.history.at(0)

    def entries() -> Iterator[str]:
        for position, (id, name) in enumerate(zip(written.sources, written.inputs, strict=True)):
            source = None if id is None else graph.get(id) or loaded.get(id)
            role = _port_name(ports, position)
            if source:
                yield f"{role} {type_markup(source.type)}<br>{link(source, None if id in graph else 0, name)}"
            else:
                yield f"{role} {text(name) or muted('left out')}"

    return section(title, paragraphs(entries(), len(written.sources)))


def outputs_section(written: WrittenNode, doc: OperatorDoc | None, node: Node) -> str:
    types = node.type.items if isinstance(node.type, TupleType) else [node.type]

    def entries() -> Iterator[str]:
        for position, name in enumerate(written.outputs):
            role = _port_name(doc.outputs if doc else (), position)
            type_ = type_markup(types[position]) if position < len(types) else ""
            yield f"{role} {type_}<br>{text(name)}" if name else f"{role} {muted('left out')}"

    return section("Outputs", paragraphs(entries(), len(written.outputs)))


def _port_name(ports: Sequence[Port], position: int) -> str:
    port = port_at(ports, position)
    return explained(f"<b>{text(port.name, 40)}</b>", port.about)


def summary_line(doc: OperatorDoc | None) -> str:
    """The documentation's first sentence, with a link to the rest."""
    if not (doc and doc.text):
        return ""
    opening = " ".join(doc.text.partition("\n\n")[0].split())
    first = _FIRST_SENTENCE.match(opening)
    return f"<p class='muted'>{_prose(first[0] if first else opening, 240)} <a href='part:documentation'>More</a></p>"


def documentation_section(doc: OperatorDoc | None) -> str:
    """The schemas' Markdown has paragraphs, lists and code. Its links are left as words, since they are relative."""
    if not (doc and doc.text):
        return ""
    parts = []
    for number, block in enumerate(doc.text.split("```")):
        if number % 2:
            lines = "<br>".join(map(code, block.strip("\n").splitlines()))
            parts.append(f"<table class='pattern' width='100%'><tr><td>{lines}</td></tr></table>")
        else:
            items = (item for paragraph in block.split("\n\n") for item in _LIST_ITEM.split(paragraph))
            parts += [f"<p>{_prose(each, _LONGEST_PARAGRAPH)}</p>" for each in items if each.strip()]
    version = f"<p class='muted small'><a name='documentation'></a>As defined since opset {doc.since_version}</p>"
    return section("Documentation", version + "".join(parts))


def _prose(markdown: str, limit: int) -> str:
    words = _MARKDOWN_LINK.sub(r"\1", " ".join(markdown.split())).replace("**", "")
    bulleted = re.sub(r"^[*-] ", "• ", words)
    return _QUOTED.sub(r"<code>\1</code>", text(bulleted, limit))
