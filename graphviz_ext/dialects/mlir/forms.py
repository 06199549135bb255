"""All that an operation says besides its values. Many operations share that, so it is read once."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...model import Type
from ...model.node import Kind
from ..op_names import Place
from .locations import Locations
from .operation import Aliases, describe

_MESH = re.compile(r"<(?:mesh = )?@([\w$.-]++)")
_NAMING_A_MESH = ("sharding", "out_shardings", "replica_groups")


@dataclass(slots=True)
class Form:
    op: str
    short: str
    """The operation without its dialect."""
    kind: Kind
    types: tuple[Type, ...]
    attrs: dict[str, Any]
    named: dict[str, dict[str, Any]]
    """The attributes with each ``op_name`` that they have been given."""

    def locate(self, location: str, locations: Locations) -> tuple[dict[str, Any], Place]:
        """The attributes and the place of an operation of this form."""
        op_name, place = locations[location]
        if op_name not in self.named:
            self.named[op_name] = {**self.attrs, "op_name": op_name}
        return self.named[op_name], place


FormKey = tuple[str, str, int, bool]
"""An operation's name, its text with ``%`` for each value, its number of results, and whether it is generic."""


class Forms(dict[FormKey, Form]):
    def __init__(self, aliases: Aliases, meshes: Mapping[str, str]) -> None:
        self._aliases, self._meshes = aliases, meshes

    def __missing__(self, key: FormKey) -> Form:
        name, text, results, generic = key
        op = name if "." in name else f"func.{name}"
        short = op.rpartition(".")[2]
        types, attrs = describe(name, generic, text, results, self._aliases)
        attrs = self.with_sharding(attrs)
        kind: Kind = "constant" if short == "constant" else "op"
        form = self[key] = Form(op, short, kind, tuple(types), attrs, {"": attrs})
        return form

    def with_sharding(self, attrs: dict[str, Any]) -> dict[str, Any]:
        """The attributes with any sharding as ``sharding``, and the axes of the mesh that they name."""
        if not attrs:
            return attrs
        key = next(filter(attrs.get, ("sdy.sharding", "mhlo.sharding")), None)
        if key:
            attrs = {"sharding" if name == key else name: value for name, value in attrs.items()}
        found = _MESH.search(str(next(filter(None, map(attrs.get, _NAMING_A_MESH)), "")))
        return {**attrs, "mesh": self._meshes[found[1]]} if found and found[1] in self._meshes else attrs
