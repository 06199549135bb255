"""The one cosmetic rule for a networkx graph: use the labels that it came with."""

from ..draft import DraftBox
from .rule import table


def _labels(box: DraftBox) -> None:
    box.label = str(box.attrs.get("label", box.op))
    for wire, label in zip(box.inputs, box.attrs.get("edge labels", ())):
        if label:
            wire.marks += (label,)


RULES = table("networkx", ("resolve", "*", _labels))
