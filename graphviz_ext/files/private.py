"""Takes the paths of the author's machine out of what is shared."""

import re

_INSTALLED = re.compile(r".*/(?:site|dist)-packages/")
_FOLDER = r"""[^\s/\\"'`<>|:;,()\[\]{}=]++"""
# A root, then folders; the file's name is left. Only after a quote or at the start may a folder hold blanks.
_ROOT = r"(?:/|~/|file:///?|[A-Za-z]:(?:\\++|/)|\\\\++(?=\w))"
_SEPARATOR = r"(?:/|\\++(?:5C)?)"
_QUOTED = re.compile(
    rf"""(?:(?<=["'])|\A){_ROOT}(?:[^\n/\\"']{{1,255}}+{_SEPARATOR})*+(?=[^\n/\\"']*\.\w++(?:[\\"':]|\Z))"""
)
_BARE = re.compile(rf"""(?<![^\s"'`=(\[,@]){_ROOT}(?:{_FOLDER}{_SEPARATOR})++(?=\w)""")
# Name stacks are full of slashes. Only the lines that have one where a path could begin are looked at.
_MAYBE_A_ROOT = re.compile(r"[/\\](?:(?<=/)(?<![\w)*]/)(?!\*)|(?<=:\\)|(?<=\\)\\)")
# A Pallas kernel travels as MLIR bytecode, which has its own table of paths: escaped, unescaped, or in base 64.
_KERNEL = re.compile(r'ML\\++(?:EF|357)R(?:[^"\\]++|\\++(?!"))*+|ML\ufffdR[\s\S]*+|TUzvU[g-v][\w+/]*+=*+')
_KERNEL_MARKS = ("ML\\", "ML\ufffd", "TUzvU")


def without_paths(text: str) -> str:
    """The text with each absolute path cut down to its file's name, or to its place in an installed package."""
    if any(mark in text for mark in _KERNEL_MARKS):
        text = _KERNEL.sub("(bytecode left out)", text)
    parts, done = [], 0
    while found := _MAYBE_A_ROOT.search(text, done):
        start, end = text.rfind("\n", 0, found.start()) + 1, text.find("\n", found.end()) % (len(text) + 1)
        parts += [text[done:start], _BARE.sub(_kept, _QUOTED.sub(_kept, text[start:end]))]
        done = end
    return "".join([*parts, text[done:]]) if parts else text


def _kept(folders: re.Match[str]) -> str:
    path = re.sub(r"\\+(?:5C)?", "/", folders[0])
    installed = _INSTALLED.match(path)
    return path[installed.end() :] if installed else ""
