"""An `.ir` dump's text as its parameters and subgraphs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from gkviewer.formats.mindspore.dump.statements import RETURN, Statement, StatementParser, damaged, parameter_key
from gkviewer.formats.mindspore.dump.values import bracketed
from gkviewer.ir.types import Type
from gkviewer.support.errors import GkError, NotAGraph

_ENTRY = re.compile(r"^# ?IR entry *+: *+@(.*)(\n# ?Total subgraph)?", re.MULTILINE)
KERNEL_GRAPH = re.compile(r"kernel_graph_?[0-9]+")
"""What the back end calls its graphs."""
_TOTAL = re.compile(r"^# ?Total subgraphs? *+: *+([0-9]{1,9})", re.MULTILINE)
_TYPE_END = re.compile(r">(?: ++:|\s*+$)")
_OPENING = re.compile(r"\nsubgraph @(.*)")
_RETURN = re.compile(r"\n[ \t]*+[Rr]eturn\(")
_CLOSING = re.compile(r"\n\}[ \t]*+(?=\n|\Z)")
_KERNEL = re.compile(r"\ngraph_kernel ?:(.*)")
_ARROW = re.compile(r"\n#-++> ([0-9]{1,9})")
_NAMED_USE = re.compile(r"(%para[0-9]++)_([^\s,():]++)[,)]")
_STATEMENT = re.compile(r"\n[ \t]*+(?=%[0-9]|[Rr]eturn\()")


@dataclass
class Subgraph:
    name: str
    line: int
    parameters: dict[str, str]
    """Their names, by key."""
    statements: list[Statement]
    kernel: str | None
    """What MindSpore calls the fused kernel, if it is one."""
    parameter_types: dict[str, Type] = field(default_factory=dict)
    arrows: dict[int, int] = field(default_factory=dict)
    """In `analyze_fail.ir`: for the number of each arrow, the position of the statement that it points at."""


@dataclass
class Dump:
    entry: Subgraph
    subgraphs: dict[str, Subgraph]
    weights: set[str]
    """The keys of those parameters of the entry that are not inputs."""
    major_version: int
    parser: StatementParser

    @property
    def is_of_back_end(self) -> bool:
        return bool(KERNEL_GRAPH.fullmatch(self.entry.name))


def entry_name(text: str) -> str | None:
    header = _ENTRY.search(text)
    return header[1].strip() if header else None


def _header_of(text: str) -> tuple[str, int]:
    """The name of the entry graph, and MindSpore's major version."""
    header = _ENTRY.search(text)
    if not header:
        if _OPENING.search(text):
            raise damaged(1, "the line that names the entry graph is missing")
        raise NotAGraph("this is not a dump of a MindSpore graph, since it has no 'IR entry' line")
    return header[1].strip(), 2 if header[2] else 1  # MindSpore 1 counts its subgraphs only after the parameters


def outline_of_failure(text: str) -> tuple[Dump, list[Subgraph]]:
    """Of `analyze_fail.ir`, with all its subgraphs. Their names may repeat, and those that they call may be absent."""
    _, major_version = _header_of(text)
    parser = StatementParser(major_version)
    subgraphs = list(_subgraphs(text, parser))
    if not subgraphs:
        raise damaged(_last_line(text), "the file ends before its first subgraph: it is cut short")
    dump = Dump(subgraphs[0], {}, set(), major_version, parser)
    _read_parameters(dump, text[: text.index("\nsubgraph @")])
    return dump, subgraphs


def outline(text: str) -> Dump:
    name, major_version = _header_of(text)
    parser = StatementParser(major_version)
    subgraphs = dict[str, Subgraph]()
    for subgraph in _subgraphs(text, parser):
        if subgraphs.setdefault(subgraph.name, subgraph) is not subgraph:
            raise damaged(subgraph.line, f"the subgraph {subgraph.name} is defined twice")
    total = _TOTAL.search(text)
    if name not in subgraphs:
        raise damaged(_last_line(text), f"the file ends without its entry graph {name}: it is cut short or damaged")
    if total and len(subgraphs) < int(total[1]):
        raise damaged(_last_line(text), f"the file ends after {len(subgraphs)} of its {total[1]} subgraphs")
    dump = Dump(subgraphs[name], subgraphs, set(), major_version, parser)
    _read_parameters(dump, text[: text.index("\nsubgraph @")])
    if not all(dump.entry.parameters.values()):  # the back end's list leaves out names that its statements have
        used = dict(_NAMED_USE.findall(text))
        dump.entry.parameters = {key: name or used.get(key, "") for key, name in dump.entry.parameters.items()}
    return dump


def _last_line(text: str) -> int:
    return text.count("\n", 0, len(text) - 1) + 1


def _read_parameters(dump: Dump, header: str) -> None:
    marks_weights = "has_default" in header  # older releases tell a weight only by its type
    for line, text in enumerate(header.split("\n"), 1):
        if not text.startswith("%para"):
            continue
        name, _, rest = text.partition(": <")
        end = _TYPE_END.search(rest)
        if not (end and (key := parameter_key(name))):
            raise damaged(line, "a parameter needs a number, a name and a type")
        dump.entry.parameters[key] = name.partition("_")[2].strip()
        try:
            if type_ := dump.parser.stated(f"<{rest[: end.start()]}>"):
                dump.entry.parameter_types[key] = type_
        except GkError as error:
            raise damaged(line, error) from None
        if "has_default" in rest or (rest.startswith("Ref[") and not marks_weights):
            dump.weights.add(key)


def _subgraphs(text: str, parser: StatementParser) -> Iterator[Subgraph]:
    position = 0
    line = 1
    while opening := _OPENING.search(text, position):
        line += text.count("\n", position, opening.end())
        last = _RETURN.search(text, opening.end())  # before it, a brace can only be part of a string
        closing = last and _CLOSING.search(text, last.end())
        if not closing:
            raise damaged(_last_line(text), f"the subgraph of line {line} does not end: the file is cut short")
        name, parameters = _signature(opening[1].rstrip(), line)
        attributes = max(position, text.rfind("\nsubgraph attr:", position, opening.start()))
        kernel = _KERNEL.search(text, attributes, opening.start())
        body = text[opening.end() : closing.start()]
        statements = _statements(body, line, parser)
        title = (kernel[1].strip() or "kernel") if kernel else None
        yield Subgraph(name, line, parameters, statements, title, arrows=_arrows(body))
        position = closing.start()
        line = line + body.count("\n")


def _arrows(body: str) -> dict[int, int]:
    """An arrow points at the statement after it."""
    if "\n#-" not in body:
        return {}
    texts = _STATEMENT.split(body)[:-1]
    return {int(number): position for position, text in enumerate(texts) for number in _ARROW.findall(text)}


def _signature(text: str, line: int) -> tuple[str, dict[str, str]]:
    start = text.find("(%para") if "(%para" in text else text.rfind("(")
    if start < 1 or not text.endswith(") {"):
        raise damaged(line, "a subgraph needs a name and a list of parameters")
    try:
        items, _ = bracketed(text, start)
    except GkError as error:
        raise damaged(line, error) from None
    parameters = {key: item.partition("_")[2] for item in items if (key := parameter_key(item))}
    if len(parameters) < len(items):
        raise damaged(line, "each parameter of a subgraph needs a number of its own")
    return text[:start].partition(" parent: [")[0], parameters


def _statements(body: str, line: int, parser: StatementParser) -> list[Statement]:
    lead, *texts = _STATEMENT.split(body)
    for offset, each in enumerate(lead.split("\n")):
        if each.strip() and not each.lstrip().startswith(("#", "-")):
            raise damaged(line + offset, "this is not part of any statement")
    line += lead.count("\n") + 1
    statements = []
    for text in texts:
        statements.append(parser.parse(text, line))
        line += text.count("\n") + 1
    keys: set[str] = set()
    for statement in statements:
        if statement.key in keys or RETURN in keys:
            cause = "a statement follows the Return" if RETURN in keys else f"{statement.key} is defined twice"
            raise damaged(statement.line, cause)
        keys.add(statement.key)
    return statements
