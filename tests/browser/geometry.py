"""Checks of a picture as cytoscape really draws it."""

from itertools import combinations, pairwise

_READ = """(cy) => ({
    boxes: cy.nodes().map((n) => ({
        label: n.data("label"), open: n.isParent(), id: n.id(), parent: n.data("parent") ?? null,
        x1: n.position("x") - n.width() / 2, x2: n.position("x") + n.width() / 2,
        y1: n.position("y") - n.height() / 2, y2: n.position("y") + n.height() / 2,
    })),
    lines: cy.edges(":simple").map((e) => ({
        source: e.source().id(), target: e.target().id(),
        around: e.source().ancestors().union(e.target().ancestors()).map((n) => n.id()),
        points: [e.sourceEndpoint(), ...e.segmentPoints(), e.targetEndpoint()].map(({x, y}) => [x, y]),
    })),
})"""


def faults(explorer):
    """Boxes that overlap, and lines that cross a box or miss one of their ends."""
    picture = explorer.cy(_READ)
    boxes = {box["id"]: box for box in picture["boxes"]}
    found = [
        f"{a['label']} overlaps {b['label']}"
        for a, b in combinations(boxes.values(), 2)
        if a["parent"] == b["parent"]
        and all(min(a[k + "2"], b[k + "2"]) > max(a[k + "1"], b[k + "1"]) for k in "xy")
    ]
    for line in picture["lines"]:
        source, target, points = boxes[line["source"]], boxes[line["target"]], line["points"]
        name = f"{source['label']} → {target['label']}"
        if not (_inside(points[0], source, -3) and _inside(points[-1], target, -3)):
            found.append(f"{name} misses an end")
        others = [box for id, box in boxes.items() if id not in line["around"]]
        samples = [p for a, b in pairwise(points) for p in _between(a, b)]
        found += [
            f"{name} crosses {box['label']}" for box in others if any(_inside(p, box, 2) for p in samples)
        ]
    return found


def _inside(point, box, margin):
    return (
        box["x1"] + margin < point[0] < box["x2"] - margin
        and box["y1"] + margin < point[1] < box["y2"] - margin
    )


def _between(a, b):
    steps = int(max(abs(a[0] - b[0]), abs(a[1] - b[1])) / 8) + 1
    return [(a[0] + (b[0] - a[0]) * k / steps, a[1] + (b[1] - a[1]) * k / steps) for k in range(steps)]
