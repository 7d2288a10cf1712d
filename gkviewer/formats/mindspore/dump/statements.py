"""One statement of an `.ir` dump: an operator on operands, then its types and comments."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any, NamedTuple, TypeAlias

from gkviewer.formats.mindspore.dump.device_types import DeviceTypes, device_types
from gkviewer.formats.mindspore.dump.locations import source_in
from gkviewer.formats.mindspore.dump.values import MONADS, bracketed, type_of, value_of, without_addresses
from gkviewer.formats.mindspore.operands import FIRST_TOKEN, PendingConstant
from gkviewer.ir.types import Type
from gkviewer.support.errors import GkError


class ValueUse(NamedTuple):
    key: str
    """`%3` or `%para2`. A node of another subgraph goes by its name until that is looked up."""
    subgraph: str | None = None
    """Where it is defined, if not here."""


class SubgraphRef(NamedTuple):
    """A subgraph as a value."""

    subgraph: str


Term: TypeAlias = ValueUse | SubgraphRef | PendingConstant
RETURN = "Return"


@dataclass(slots=True)
class Statement:
    line: int
    key: str
    """`%3`, or RETURN."""
    variable: str
    primitive: str
    """Empty for a call, whose first term is what it calls."""
    terms: list[Term]
    attrs: dict[str, Any]
    type: Type | None
    """None before type inference."""
    operand_types: str
    """Left as text, since only the uses of a subgraph's parameters need them."""
    labels: dict[str, str]
    device_types: DeviceTypes | None = None
    """Once the back end has chosen its kernel."""
    is_atomic: bool = False
    """Whether it is a sum that MindSpore accumulates with atomic additions."""
    node_attrs: Mapping[str, Any] = field(default_factory=dict)
    """Those set on the node, and not on its primitive. Most are the compiler's own notes."""


def damaged(line: int, cause: object) -> GkError:
    return GkError(f"line {line}: {cause}")


_RESULT = re.compile(r"(%[0-9]++)(?:\((.*?)\))? = ")
_CALLEE = re.compile(r"(?:\$\([^()\n]*+\))?[^(\[{\n]*+")
_PARAMETER = re.compile(r"%?(para[0-9]++)(?:_|$)")
_UNLISTED = re.compile(r"%(?:para_|[A-Z])")
"""A parameter of no subgraph, or an actor of the runtime. The dump does not define these, so they stay text."""
_OUTER = re.compile(r"\$\(@?([^:]*+):(.*)\)")
_TYPES = re.compile(r"\n[ \t]*+: \(")
_COMMENT = re.compile(r"\n[ \t]*+#")
_STRAY = re.compile(r"\n[ \t]*+(?=[^-#:^~\n])")
_SCOPE = re.compile(r"# ?(?:([Ff]ullname[ _]with[ _])s|[Ss])cope: \((.*)")
_OLD_SCOPE = re.compile(r"(:) \(((?:Default|Gradients)/.*)")
_AFTER_ATTRS = re.compile(r"\} (?:cnode_attrs: |cnode_primal_attrs: |\{in_strategy: )")
_ATTRS = " primitive_attrs: {"
_NODE_ATTRS = re.compile(r" cnode_attrs: \{([^{}]*+)\}")
_ATOMIC = re.compile(r"enable_atomic_add: (?:true|Bool\(1\))")
_BETWEEN_TYPES = re.compile(r"(?<=>), (?=<)")
_SERIAL = re.compile(r"\.[0-9]++$")
_BOOKKEEPING = ("IsFeatureMapOutput", "IsFeatureMapInputList", "visited", "unique_id", "forward_unique_id")
"""Attributes that the compiler keeps for itself, which come and go between two dumps of one graph."""
_NODE_BOOKKEEPING = ("checkpoint", "expand_from", "has_dynamic_value", "is_dynamic_len")


class StatementParser:
    """Parses statements. A dump repeats the same few types, attributes and call stacks, so those are cached."""

    def __init__(self, major_version: int) -> None:
        self._terms: dict[str, Term] = dict.fromkeys(MONADS, FIRST_TOKEN)
        self._type = cache(type_of)
        self._device_types = cache(device_types)
        self._attrs = cache(_attributes)
        self._node_attrs = cache(_node_attributes)
        self._source = cache(partial(source_in, innermost_first=major_version < 2))

    def parse(self, text: str, line: int) -> Statement:
        start = _TYPES.search(text) or _COMMENT.search(text)  # in this order, since a string may hold a comment
        head, notes = (text[: start.start()], text[start.start() :]) if start else (text, "")
        if stray := _STRAY.search(notes):
            raise damaged(line + text.count("\n", 0, len(head) + stray.end()), "this is not part of any statement")
        try:
            statement = self._statement(head.rstrip(), line)
        except GkError as error:
            raise damaged(line, error) from None
        try:
            self._read_notes(statement, notes)
        except GkError as error:
            raise damaged(line + head.count("\n") + 1, error) from None
        return statement

    def operand_types(self, statement: Statement) -> list[Type | None]:
        """One for each term, where the dump has it."""
        texts = _BETWEEN_TYPES.split(statement.operand_types) if statement.operand_types else []
        try:
            types = [self.stated(text) for text in texts]
        except GkError as error:
            raise damaged(statement.line, error) from None
        if not statement.primitive:  # a call lists no type for what it calls
            types.insert(0, None)
        return types if len(types) == len(statement.terms) else [None] * len(statement.terms)

    def stated(self, text: str) -> Type | None:
        return None if text == "<null>" else self._type(text)

    def _statement(self, head: str, line: int) -> Statement:
        result = _RESULT.match(head)
        if not result and head.startswith("%"):
            raise GkError("a statement has no ' = '")
        callee, position = _callee(head, result.end() if result else 0)
        operands, position = bracketed(head, position)
        while head.startswith("(", position):  # those brackets were part of the operator's name
            operands, position = bracketed(head, position)
        terms = list(map(self._term, operands))
        primitive = ""
        if callee.startswith(("%", "$(", "call @")):
            terms.insert(0, self._term(callee.removeprefix("call ")))
        else:
            primitive = callee.removeprefix("PrimFunc_")
        if not result and len(terms) != 1:
            raise GkError("a subgraph must return one value")
        key, variable = (result[1], result[2] or "") if result else (RETURN, "")
        attrs = self._attrs(_attribute_text(head[position:]))
        statement = Statement(line, key, variable, primitive, terms, attrs, None, "", {"scope": ""})
        statement.is_atomic = bool(_ATOMIC.search(head, position))
        if found := _NODE_ATTRS.search(head, position):
            statement.node_attrs = self._node_attrs(found[1])
        return statement

    def _term(self, text: str) -> Term:
        if (term := self._terms.get(text)) is None:
            term = _term(text)
            if "..." not in text and "uninitialized" not in text:  # two elided constants need not be equal
                self._terms[text] = term
        return term

    def _read_notes(self, statement: Statement, notes: str) -> None:
        first, _, rest = notes.lstrip().partition("\n")
        first = first.rstrip()
        if first.startswith(":"):
            operands, arrow, result = first[3:-1].rpartition(") -> (")
            if not first.endswith(")") or not (arrow or statement.key == RETURN):
                raise GkError("the types of a statement are incomplete")
            statement.operand_types = operands if arrow else result
            statement.type = self.stated(result) if arrow else None
            statement.device_types = (
                self._device_types(rest.partition("\n")[0].strip()) if ": (<" in rest[:20] else None
            )
        if scope := _SCOPE.search(notes) or _OLD_SCOPE.search(notes):
            path = scope[2].rstrip().removesuffix(")")
            outer, _, name = path.rpartition("/")
            statement.labels = {"scope": outer, "name": name if outer else ""} if scope[1] else {"scope": path}
        if (comments := notes.find("#", scope.end() if scope else 0)) >= 0:
            statement.labels["source"] = self._source(notes[comments:])


def _callee(head: str, start: int) -> tuple[str, int]:
    """What is called, and where its operands begin. Brackets after the name list what it may stand for."""
    name = _CALLEE.match(head, start)
    assert name is not None
    end = name.end()
    is_named = name[0].startswith("call @")
    while end < len(head) and head[end] in "[{":
        rest = _CALLEE.match(head, bracketed(head, end)[1])
        assert rest is not None
        end = rest.end()
    if not name[0] or not head.startswith("(", end):
        raise GkError("a statement has no operator with operands")
    if is_named or name[0].startswith(("%", "$(")):
        return head[start:end] if is_named else name[0], end
    return _SERIAL.sub("", without_addresses(head[start:end].partition("{")[0].partition("[@")[0])), end


def _term(text: str) -> Term:
    if text.startswith("@"):
        return SubgraphRef(text[1:])
    if text.startswith("%") and not _UNLISTED.match(text):
        return ValueUse(parameter_key(text) or text)
    if (outer := _OUTER.fullmatch(text)) and not outer[2].startswith("para_"):
        return ValueUse(parameter_key(outer[2]) or outer[2], outer[1])
    return PendingConstant(value_of(text))


def parameter_key(text: str) -> str | None:
    """Only its number identifies a parameter: one dump may give it two names.

    In `analyze_fail.ir` the parameters of every function are numbered 0, so there the name does.
    """
    found = _PARAMETER.match(text)
    if found and found[1] == "para0":
        return f"%{text.removeprefix('%').strip()}"
    return f"%{found[1]}" if found else None


def _attribute_text(tail: str) -> str:
    if tail and not tail.endswith("}"):
        raise GkError("the attributes of a statement are incomplete")
    _, found, rest = tail.partition(_ATTRS)
    end = _AFTER_ATTRS.search(rest) if found else None
    return rest[: end.start()] if end else rest[:-1]


def _attributes(text: str) -> dict[str, Any]:
    """Sorted, since MindSpore writes them in the order of a hash table."""
    entries: list[list[str]] = []
    for item in bracketed(f"{{{text}}}", 0)[0]:
        if entries and ": " not in item and not item.endswith(":"):  # a string with no quotes holds a comma
            entries[-1].append(item)
        else:
            entries.append([item])
    pairs = sorted(", ".join(entry).partition(":") for entry in entries)
    return {key: value_of(value.strip()) for key, _, value in pairs if key not in _BOOKKEEPING}


def _node_attributes(text: str) -> dict[str, Any]:
    """A node's own attributes. They may hold any of the compiler's objects, so some cannot be read and are dropped."""
    try:
        return {key: value for key, value in _attributes(text).items() if key not in _NODE_BOOKKEEPING}
    except GkError:
        return {}
