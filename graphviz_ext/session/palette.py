"""The colours of the viewer and of pictures made in Python.

The hues are Okabe and Ito's, which stay apart under the common kinds of colour blindness. A box is its hue
mixed into the background, so one table serves the light and the dark theme.
"""

HUES = {
    "input": "#56b4e9",
    "output": "#56b4e9",
    "constant": "#9aa3af",
    "contraction": "#0072b2",
    "elementwise": "#009e73",
    "reduction": "#e69f00",
    "movement": "#9aa3af",
    "control": "#cc79a7",
    "collective": "#d55e00",
    "effect": "#c9b800",
    "other": "#6b7280",
    "group": "#7c8aa5",
    "forward": "#0072b2",
    "backward": "#e69f00",
    "optimizer": "#009e73",
}

#: Each mark also has a sign, so that colour is never the only clue.
MARKS = {
    "error": {"hue": "#dc2626", "sign": "✕"},
    "added": {"hue": "#0072b2", "sign": "⊕"},
    "removed": {"hue": "#d55e00", "sign": "⊖"},
    "changed": {"hue": "#c9a400", "sign": "≈"},
    "warning": {"hue": "#e69f00", "sign": "!"},
    "path": {"hue": "#cc79a7", "sign": "»"},
}

#: From cold to hot, falling steadily in lightness.
HEAT = ["#fff6db", "#fdd48a", "#fb9a4b", "#d9481c", "#8c1a11"]

THEMES = {
    "light": {
        "paper": "#ffffff",
        "ink": "#1a202c",
        "quiet": "#566070",
        "edge": "#8b95a5",
        "accent": "#2563eb",
    },
    "dark": {
        "paper": "#15181e",
        "ink": "#e8ebf0",
        "quiet": "#a8b1c0",
        "edge": "#788396",
        "accent": "#7cb0ff",
    },
}


def mix(base: str, other: str, share: float) -> str:
    """The colour ``share`` of the way from ``base`` to ``other``."""
    pairs = zip(bytes.fromhex(base[1:]), bytes.fromhex(other[1:]))
    return "#" + bytes(round(a + (b - a) * share) for a, b in pairs).hex()
