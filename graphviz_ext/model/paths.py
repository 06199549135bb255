"""Pytree paths, such as ``params[0]['w']``, taken apart and shortened."""

import re
from collections.abc import Sequence
from functools import lru_cache

_KEY = re.compile(r"""\[(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+"|[^\]]*)\]|\.\w+""")
_ROOT = re.compile(r"(?:args|kwargs)\[[^\]]*\]|[^.\[]*")


@lru_cache(maxsize=16384)
def split_path(path: str) -> tuple[str, tuple[str, ...]]:
    """The argument, and the keys that lead from it to the leaf."""
    match = _ROOT.match(path)
    root = match[0] if match else ""
    keys = _KEY.findall(path, len(root))
    # An instruction's name, such as "Arg_0.1", is no path.
    if "".join(keys) != path[len(root) :] or (keys and keys[0][1:].isdecimal()):
        return path, ()
    return root, tuple(keys)


def bare(key: str) -> str:
    return key.strip(".[]'\"")


def short_path(keys: Sequence[str], limit: int = 26) -> str:
    """As many of the last keys as fit."""
    kept = list(keys)
    while len(kept) > 1 and len("".join(kept)) > limit:
        del kept[0]
    return ("…" if len(kept) < len(keys) else "") + "".join(kept)


@lru_cache(maxsize=4096)
def leaf_name(path: str) -> str:
    """What an author would call the leaf: its last key that is a word, else the argument with its keys."""
    root, keys = split_path(path)
    words = [key for key in map(bare, keys) if key != "value"]
    return words[-1] if words and words[-1].isidentifier() else root + short_path(keys, 10)


@lru_cache(maxsize=4096)
def module_of_weight(path: str) -> str:
    """``layers/3/attention`` for ``model.layers[3].attention.kernel``; nothing where the path has no names."""
    keys = [key for key in map(bare, split_path(path)[1]) if key not in ("value", "params")][:-1]
    return "/".join(keys) if any(key.isidentifier() for key in keys) else ""
