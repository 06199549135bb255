"""Finds the independent lanes of work that a ``tree.map`` leaves, such as an optimizer's update of each parameter.

The lanes are joined only through shared scalars: a step count, a learning rate, a global norm.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

from ...model.paths import bare, split_path
from ..draft import DraftBox
from .group import Group, Item, Needs, leaves
from .names import describe

FEWEST_LANES = 4


def split_lanes(boxes: Sequence[DraftBox], needs: Needs) -> list[tuple[list[DraftBox], list[list[DraftBox]]]]:
    """Rounds of shared scalars and the lanes that follow them; nothing if the boxes are not mostly lanes.

    A new round starts where a scalar is computed from a lane, so that the rounds and lanes form no cycle.
    """
    shared = {box for box in boxes if _is_scalar(box)}
    rounds: dict[DraftBox, int] = {}
    leader = {box: box for box in boxes}

    def find(box: DraftBox) -> DraftBox:
        while leader[box] is not box:
            leader[box] = leader[leader[box]]
            box = leader[box]
        return box

    for box in boxes:
        before = [other for other in needs[box] if other in rounds]
        steps = (
            rounds[other] + (_ends_lane(other, shared) or (box in shared and other not in shared))
            for other in before
        )
        rounds[box] = max(steps, default=0)
        for other in before if box not in shared else ():
            if other not in shared and rounds[other] == rounds[box]:
                leader[find(box)] = find(other)

    scalars: dict[int, list[DraftBox]] = defaultdict(list)
    lanes: dict[int, dict[DraftBox, list[DraftBox]]] = defaultdict(lambda: defaultdict(list))
    for box in boxes:
        (scalars[rounds[box]] if box in shared else lanes[rounds[box]][find(box)]).append(box)
    sizes = [len(lane) for found in lanes.values() for lane in found.values()]
    count = max(map(len, lanes.values()), default=0)
    if count < FEWEST_LANES or 2 * max(sizes) > len(boxes) or len(lanes) > 8:
        return []
    return [(scalars[k], list(lanes[k].values())) for k in sorted({*scalars, *lanes})]


def _is_scalar(box: DraftBox) -> bool:
    if any(type_.shape != () for type_ in box.node.types):
        return False
    return all(type_.shape == () for wire in box.inputs for type_ in wire.value.types[wire.result :][:1])


def _ends_lane(box: DraftBox, shared: set[DraftBox]) -> bool:
    """A lane's reduction to a scalar, which other lanes may then share."""
    return box not in shared and box.type.shape == () and len(box.uses) > 1


def gather_lanes(
    lanes: Sequence[Item], name: str, signature: Callable[[Sequence[Item]], Hashable] | None
) -> list[Item]:
    """The lanes, those that are the same folded together."""
    if signature is None:
        return list(lanes)
    classes = defaultdict(list)
    for lane in lanes:
        classes[signature([lane])].append(lane)
    return [
        same[0]
        if len(same) == 1
        else Group(
            name or describe(same[:1], sized=False),
            same,
            "repeat",
            repeat=len(same),
            detail=lane_type(same[0]),
        )
        for same in classes.values()
    ]


def lane_type(lane: Item) -> str:
    return leaves([lane])[-1].type


def lane_name(lane: Sequence[DraftBox]) -> str:
    """The path of the argument's leaf that the lane works on."""
    boxes = [*lane, *(input for box in lane for body in box.bodies for input in body.inputs)]
    paths = [wire.value.name for box in boxes for wire in box.inputs if wire.value.kind == "input"]
    keys = min((keys for path in paths if (keys := split_path(path)[1])), key=len, default=())
    return ".".join([bare(key) for key in keys if bare(key) not in ("params", "value")][-3:])
