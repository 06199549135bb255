"""Optional passes over a jaxpr, to insert after ``trace``. They reach into sub-programs and respect effects.

Each is a step, ``step(stage, resources)``, and also takes a bare ``ClosedJaxpr``.
"""

from .compose import fixpoint, validate
from .custom import rewrite
from .folding import fold_constants
from .signature import dce, drop_unused_params, hoist_constants
from .simplify import cse, inline

__all__ = [
    "cse",
    "dce",
    "drop_unused_params",
    "fixpoint",
    "fold_constants",
    "hoist_constants",
    "inline",
    "rewrite",
    "validate",
]
