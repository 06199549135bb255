"""Which function JAX has compiled, and what this process has seen of it before.

JAX's caches go by a function's identity. Users mean its code, so a function that is made afresh is the same to them.
"""

import functools
import inspect
import weakref
from collections import Counter, deque
from contextlib import suppress
from typing import Any

from .._jax import jit
from .._jax.libraries import take_apart
from ..model import Frame, library_of
from .signature import Signature

#: A compilation is compared with so many earlier ones.
COMPARED = 16
_objects: Counter[Frame] = Counter()
_signatures: weakref.WeakKeyDictionary[Any, deque[tuple[Any, Signature]]] = weakref.WeakKeyDictionary()


class Identity:
    def __init__(self, jitted: Any, wrapper: Any = None) -> None:
        """``jitted`` is what ``jax.jit`` gave, and ``wrapper`` what a library gave around that."""
        if wrapper is None and not jit.is_jitted(jitted):
            library = take_apart(jitted)
            jitted, wrapper = library.jitted if library else None, jitted
        cached = jit.inner_function(jitted) if jitted else None
        #: The user's own function.
        self.function = getattr(wrapper, "__wrapped__", cached or wrapper)
        self._cached = cached or self.function
        #: Where it is defined.
        self.code = _definition(self.function)
        # Equinox hands JAX one function for all of the same name, and holds the user's static.
        self._own = weakref.ref(self.function) if inspect.isfunction(self.function) else None

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Identity)
            and self._own == other._own
            and (self._cached == other._cached) is True
        )

    def remember(self, signature: Signature) -> list[Signature]:
        """Note a compilation, and give the earlier ones of this very function."""
        with suppress(
            TypeError
        ):  # It cannot be hashed or weakly referred to, and then JAX does not cache it either.
            known = _signatures.setdefault(self._cached, deque(maxlen=COMPARED))
            earlier = [old for own, old in known if own == self._own]
            known.append((self._own, signature))
            if self.code is not None and not earlier:
                _objects[self.code] += 1
            return earlier
        return []

    def afresh(self) -> str:
        """A sentence on how often its code has come as a new function; nothing if only once."""
        if self.code is None or self.code.library == "jax" or _objects[self.code] < 2:
            return ""
        return (
            f"The code at {self.code} has been compiled {_objects[self.code]} times in this process, as a new "
            "function each time. JAX caches by a function's identity: make and jit it once, outside the loop."
        )


def _definition(function: Any) -> Frame | None:
    while isinstance(function := inspect.unwrap(function), functools.partial) or hasattr(
        function, "__func__"
    ):
        function = getattr(function, "func", None) or function.__func__
    code = getattr(function, "__code__", None) or getattr(
        inspect.unwrap(type(function).__call__), "__code__", None
    )
    if code is None:
        return None
    return Frame(
        code.co_filename, code.co_firstlineno, code.co_qualname, library=library_of(code.co_filename)
    )
