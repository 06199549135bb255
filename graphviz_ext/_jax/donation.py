"""A traced function that donates other arguments."""

from collections.abc import Sequence
from typing import Any

import jax

from .jit import _parts


def with_donation(traced: Any, donated: Sequence[bool]) -> Any:
    """``donated`` has an entry for each input of the jaxpr."""
    parts = _parts(traced)
    return jax.stages.Traced(**dict(parts, params=dict(parts["params"], donated_invars=tuple(donated))))
