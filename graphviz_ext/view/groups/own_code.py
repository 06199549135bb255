"""Where a library calls the user's function, as a solver does, that function is to be in sight."""

from itertools import groupby

from .group import Group, Item, Needs, leaves
from .parts import part


def bring_out(items: list[Item], needs: Needs, with_border: bool = False) -> list[Item]:
    """The library's functions on the way to it lose their frames, and its work before and after is a box each.

    ``with_border`` puts the inputs and outputs of a library's own loop in those boxes too.
    """
    if not own_functions(items):
        return items
    opened = [inner for item in items for inner in _through(item)]
    result: list[Item] = []
    for foreign, same in groupby(
        opened, lambda item: _is_a_librarys(item) or (with_border and _is_border(item))
    ):
        run = list(same)
        result += [_joined(run, needs)] if foreign and len(run) > 1 and len(opened) > 3 else run
    return result


def own_functions(items: list[Item]) -> tuple[str, ...]:
    """The names of the outermost of them."""
    groups = (item for item in items if isinstance(item, Group))
    names = (
        name for group in groups for name in ([group.name] if group.own else own_functions(group.children))
    )
    return tuple(dict.fromkeys(names))


def _through(item: Item) -> list[Item]:
    if not (isinstance(item, Group) and item.passing):
        return [item]
    if sum(bool(own_functions([child])) for child in item.children) != 1:
        return [item]
    for child in item.children:
        if isinstance(child, Group) and child.why == "part" and item.why != "scope" and _is_nameless(child):
            child.name, child.why = item.name, "library"
    return item.children


def _is_nameless(group: Group) -> bool:
    return not group.quiet and not any(
        isinstance(each, Group) and each.name in group.name for each in group.children
    )


def _joined(run: list[Item], needs: Needs) -> Group:
    quiet = all(item.quiet if isinstance(item, Group) else item.node.kind != "op" for item in run)
    inside: list[Item] = []
    for item in run:
        is_a_part = isinstance(item, Group) and item.why == "part" and (quiet or not item.quiet)
        inside += item.children if isinstance(item, Group) and is_a_part else [item]
    group = part(inside, needs)
    if quiet:
        group.name, group.inferred, group.quiet = "bookkeeping", True, True
    return group


def _is_border(item: Item) -> bool:
    return not isinstance(item, Group) and item.node.kind in ("input", "output")


def _is_a_librarys(item: Item) -> bool:
    if not isinstance(item, Group):
        node = item.node
        return node.kind == "constant" or (node.kind == "op" and bool(node.stack and node.stack[-1].library))
    is_a_layer = item.why == "phase" or (item.why == "scope" and not item.passing)
    return item.quiet or (
        not (is_a_layer or own_functions([item])) and any(map(_is_a_librarys, leaves([item])))
    )
