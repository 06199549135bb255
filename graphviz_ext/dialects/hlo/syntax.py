"""Cuts HLO text into computations and instructions.

It knows the shape of an instruction, ``name = type opcode(operands), key=value, ...``, and no opcode or
attribute by name, so text from any version of XLA and any backend reads alike.
"""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from ..text import MAX_NESTING, STRING, Cursor, ParseError, group

_GROUP = group()
_NAME = r"[\w.$-]++"
# A value may hold blanks, as in `literal=f32[2] {1, 2}`, but not run into whatever else is on its line.
_BLANKS_IN_VALUE = rf"[ \t]++(?=[^\s,}}])(?!ROOT\b|ENTRY\b|%?{_NAME}\s*[={{(])"
_MESH_DEVICES = r"(?<=\]), device_ids="
_VALUE = rf'(?:[^\s,()\[\]{{}}"]++|{STRING}|{_GROUP}|{_BLANKS_IN_VALUE}|{_MESH_DEVICES})++'
_ATTRIBUTE = re.compile(rf"\s*+,\s*+({_NAME})\s*+=\s*+({_VALUE})")
_INSTRUCTION = re.compile(
    rf"\s*+(?:(?P<root>ROOT)\s++(?!=))?(?:%?(?P<name>{_NAME})\s*+=)?\s*+"
    rf"(?P<type>\w*+(?:\s*+{_GROUP})++(?=\s*+[\w-]++\s*+\())?\s*+(?P<op>[\w-]++)\s*+(?=\()"
    rf"(?P<operands>{_GROUP})(?P<attributes>(?:\s*+,\s*+{_NAME}\s*+=\s*+{_VALUE})*+)"
)
# How XLA prints nearly all: on one line, with an array's type, and operands that are bare names or a number.
_PLAIN = re.compile(
    r"\n *+(ROOT )?%?([\w.-]++) = (\w++\[[\d,]*+\](?:\{[\d,]*+\})?) ([\w-]++)\(([\w.%#, -]*+)\)(.*+)(?=\n *+[^\s,])",
    re.ASCII,
)
_ATTRIBUTES = re.compile(rf"(?:,\s*+{_NAME}\s*+=\s*+{_VALUE})*+")
_OPERAND = re.compile(rf'(?:[^,()\[\]{{}}"]++|{STRING}|{_GROUP})++')
_BARE_NAMES = re.compile(r"%?[\w.$#-]++(?:, %?[\w.$#-]++)*+", re.ASCII)
_HEADER = re.compile(rf"\s*+HloModule\s++%?((?:[^\s,\"]|{STRING})++)")
_TABLE = re.compile(r"\s*+(FileNames|FunctionNames|FileLocations|StackFrames)\b")
_ROW = re.compile(rf"\s*+(\d{{1,9}})\s++({STRING}|\{{[^{{}}]*+\}})")
# The signature repeats what the parameters say. The body's brace is one that no layout could begin with.
_COMPUTATION = re.compile(
    rf"\s*+(?:(ENTRY)\s++)?%?({_NAME})\s*+(?:\((?:[^{{}}=]++|<?(?<=<)=|\{{[\d,\s]*+(?::[^{{}}]*+)?\}})*+)?\{{"
)
_NAMED = re.compile(rf"\s*+(?:ROOT\s++)?%?{_NAME}\s*+=")
_CLOSE = re.compile(r"\s*+\}")
_END = re.compile(r"\s*+\Z")
_MORE = re.compile(rf"^[ \t]*+(?:\}}|(?:ROOT[ \t]++)?%?{_NAME} = )", re.MULTILINE)
_SWALLOWED = re.compile(rf"\n[ \t]*+(?:ROOT |%?{_NAME} = \S++ [\w-]++\()")
_CUT_ATTRIBUTE = re.compile(r',[^,(){}\[\]"\n]*+\Z')
_BODY = re.compile(rf"\{{\s*+(?:ROOT\s++)?%?{_NAME}\s*+=")
_COMPUTATION_KEYS = frozenset({"to_apply", "calls", "body", "condition", "select", "scatter"})
_AN_INSTRUCTION = "an instruction such as 'name = f32[2] add(a, b), key=value', or '}'"


class Instruction(NamedTuple):
    name: str
    type: str
    op: str
    operands: list[str]
    """Their names; for a parameter or a constant, the text between the brackets."""
    attributes: str
    line: int


@dataclass
class Computation:
    name: str
    line: int
    instructions: list[Instruction] = field(default_factory=list)
    root: str | None = None


@dataclass
class Module:
    name: str = ""
    attributes: dict[str, str] = field(default_factory=dict)
    tables: dict[str, dict[int, str]] = field(default_factory=dict)
    """The rows of the tables that hold the Python stacks."""
    computations: list[Computation] = field(default_factory=list)
    entry: Computation | None = None
    """The one marked ``ENTRY``."""
    truncated: str = ""
    """What shows that the text was cut short, if it was."""


def split_attributes(text: str) -> list[tuple[str, str]]:
    return _ATTRIBUTE.findall(text)


def read_header(text: str) -> Module:
    """A module's name and attributes, such as ``num_partitions``, without its computations."""
    start = max(text.find("HloModule"), 0)
    parser = _Parser(text[start : text.find("\n\n", start) % (len(text) + 1)])
    parser.header()
    return parser.module


def parse(text: str) -> Module:
    parser = _Parser(text)
    parser.header()
    parser.tables()
    parser.computations()
    return parser.module


class _Parser(Cursor):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.module = Module()
        self._unnamed = 0
        self._is_plain = {"": True}

    def header(self) -> None:
        if found := self.take(_HEADER):
            self.module.name = found[1]
            while found := self.take(_ATTRIBUTE):
                self.module.attributes[found[1]] = found[2]

    def tables(self) -> None:
        while table := self.take(_TABLE):
            rows = self.module.tables.setdefault(table[1], {})
            while row := self.take(_ROW):
                rows[int(row[1])] = row[2]

    def computations(self) -> None:
        module = self.module
        if cut := _CUT_ATTRIBUTE.search(self.text, max(len(self.text) - 200, self.at)):
            self.text = self.text[: cut.start()] if self.text.count("{") > self.text.count("}") else self.text
        if _NAMED.match(self.text, self.at):
            self._bare_instructions()
        while not module.truncated and not (module.computations and self.take(_END)):
            found = self.take(_COMPUTATION)
            if found is None:
                self._fail("a computation such as 'ENTRY main {'", cut=self._in_last_signature())
                return
            computation = Computation(found[2], self.line(found.start(2)))
            if found[1] and module.entry:
                raise ParseError(computation.line, "expected one ENTRY computation, found a second")
            self._instructions(computation, 0)
            if not self.take(_CLOSE):
                self._fail(_AN_INSTRUCTION, cut=bool(computation.instructions or module.computations))
            if computation.instructions:
                module.computations.append(computation)
                module.entry = computation if found[1] else module.entry
            elif not module.truncated:
                raise ParseError(computation.line, f"expected an instruction in {computation.name}")
            while self.take(_ATTRIBUTE):  # such as the computation's execution_thread
                pass

    def _bare_instructions(self) -> None:
        computation = Computation("main", self.line(self.at))
        self._instructions(computation, 0)
        if not computation.instructions or not self.take(_END):
            raise self.expected(_AN_INSTRUCTION.removesuffix(", or '}'"))
        self.module.computations.append(computation)

    def _in_last_signature(self) -> bool:
        rest = self.text[self.at :].strip()
        return bool(self.module.computations) and not self.module.entry and "\n" not in rest

    def _fail(self, what: str, cut: bool) -> None:
        """Raise an error, unless no more of the module follows: then the text was merely cut short."""
        error = self.expected(what)
        after = len(self.text) - len(self.text[self.at :].lstrip())
        if not cut or _MORE.search(self.text, after + 1):
            raise error
        if self.text.rstrip().endswith("}") and self.text.count("{") == self.text.count("}") > 0:
            raise error
        self.module.truncated = "it ends inside a computation"

    def _instructions(self, computation: Computation, depth: int, end: int | None = None) -> None:
        text, match = self.text, _INSTRUCTION.match
        while True:
            if end is None:
                self._plain_instructions(computation)
            found = match(text, self.at, end or len(text))
            if not (found and found["name"]):
                return
            if "\n" in found["attributes"] and _swallows_a_line(found["attributes"]):
                raise self.expected("an instruction whose brackets are closed")
            name = self._add(found, computation, depth)
            computation.root = name if found["root"] else computation.root
            self.at = found.end()

    def _plain_instructions(self, computation: Computation) -> None:
        """Add those that come next and need only one quick match each."""
        line = self.line(self.at)
        while found := _PLAIN.match(self.text, self.at):
            root, name, type_, op, inside, attributes = found.groups()
            if attributes not in self._is_plain:
                self._is_plain[attributes] = " = " not in attributes and bool(
                    _ATTRIBUTES.fullmatch(attributes)
                )
            if not self._is_plain[attributes]:
                return
            line += 1
            operands = [inside] if op in ("parameter", "constant") else _operand_names(inside)
            computation.instructions.append(Instruction(name, type_, op, operands, attributes, line))
            if root:
                computation.root = name
            self.at = found.end()

    def _add(self, found: re.Match[str], computation: Computation, depth: int) -> str:
        _, name, type_, op, inside, attributes = found.groups()
        line = self.line(found.start("name" if name else "op"))
        if depth > MAX_NESTING:
            raise ParseError(line, f"instructions are nested deeper than the limit of {MAX_NESTING}")
        inside = inside[1:-1]
        if op in ("parameter", "constant"):
            operands = [inside]
        elif "(" in inside:
            operands = self._nested_operands(found, computation, depth)
        else:
            operands = _operand_names(inside)
        if " = " in attributes:
            attributes = self._lift_computations(found, depth)
        name = name or self._fresh(op)
        computation.instructions.append(Instruction(name, type_ or "", op, operands, attributes, line))
        return name

    def _nested_operands(self, outer: re.Match[str], computation: Computation, depth: int) -> list[str]:
        """Operands that have tuple types, or that are whole instructions: ``add(x, f32[] constant(1))``."""
        names, (at, end) = [], outer.span("operands")
        while part := _OPERAND.search(self.text, at + 1, end - 1):
            at = part.end()
            if part[0].rstrip().endswith(")") and (
                found := _INSTRUCTION.match(self.text, part.start(), end - 1)
            ):
                names.append(self._add(found, computation, depth + 1))
                at = found.end()
            else:
                names.append(_operand_name(part[0]))
        return names

    def _lift_computations(self, outer: re.Match[str], depth: int) -> str:
        """The attributes, with a name in the place of each computation that is written out among them."""
        parts = []
        for found in _ATTRIBUTE.finditer(self.text, *outer.span("attributes")):
            key, value = found.groups()
            if key in _COMPUTATION_KEYS and _BODY.match(value):
                self.at = found.start(2) + 1
                inner = Computation(value := self._fresh(key), self.line(self.at))
                self._instructions(inner, depth + 1, found.end(2) - 1)
                if not inner.instructions or not self.take(_CLOSE):
                    raise self.expected(_AN_INSTRUCTION)
                self.module.computations.append(inner)
            parts.append(f", {key}={value}")
        return "".join(parts)

    def _fresh(self, stem: str) -> str:
        self._unnamed += 1
        return f"{stem}.unnamed.{self._unnamed}"


def _swallows_a_line(attributes: str) -> bool:
    """Whether a bracket that was left open has taken the next instructions into an attribute."""
    values = (value for key, value in split_attributes(attributes) if key not in _COMPUTATION_KEYS)
    return any(_SWALLOWED.search(re.sub(STRING, "", value)) for value in values)


def _operand_names(text: str) -> list[str]:
    if _BARE_NAMES.fullmatch(text):
        return text.replace("%", "").split(", ")
    parts = _OPERAND.findall(text) if "[" in text else text.split(",")
    return [_operand_name(part) for part in parts] if text.strip() else []


def _operand_name(text: str) -> str:
    """The name at the end of ``f32[2]{0} %name``."""
    return text.rpartition("%")[2].strip() if "%" in text else re.split(r"[\s\]})]", text.rstrip())[-1]
