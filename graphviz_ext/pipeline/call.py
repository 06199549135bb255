"""The user's call: a function, its arguments, and the ``jax.jit`` through which it reaches JAX."""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any

import jax

from .._jax import jit
from .._jax.context import current_context, use_context
from .._jax.libraries import Wrapped, copy_state, has_variables, take_apart
from ..model import Error
from .names import LeafNames, rename

JAX_STAGES = jax.stages.Traced, jax.stages.Lowered, jax.stages.Compiled


class Call:
    """A function with its arguments, and JAX's context at the time. The function is never run."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if not callable(function) or isinstance(function, JAX_STAGES):
            raise Error(
                f"explore needs a function and its arguments, as in gx.explore(f, x), but got "
                f"{type(function).__name__}; gx.graph draws a jaxpr or a Traced, Lowered or Compiled object"
            )
        self.function, self.args, self.kwargs = function, args, kwargs
        self.name = name_of(function)
        #: Once traced: the leaves of the arguments in the jaxpr's order, and whether each is donated.
        self.flat: list[Any] = []
        self.donated: tuple[bool, ...] = ()
        #: Where a library stands between the function and ``jit``: the arguments' own paths.
        self.leaf_names = LeafNames(())
        self._flags = current_context()
        self._inner, self._bound_args, self._bound_kwargs = unbind(function)
        if options := jit.pmap_options(self._inner):
            self._inner = jax.jit(_releasing(self._inner, False), **options)
        self._library = take_apart(self._inner)
        self._traced: Any = None
        self._fixed: Any = None

    def context(self) -> AbstractContextManager[None]:
        """JAX's flags and mesh as they were when the call was explored."""
        return use_context(self._flags)

    def trace(self) -> Any:
        """The ``Traced`` object, with pytree paths as the names of its inputs and outputs."""
        if self._library is None and not jit.is_jitted(self._inner):
            self._keep_nnx_updates()
        args, kwargs = self._complete(self.args, self.kwargs)
        if self._library is None:
            return self._trace(self._inner, args, kwargs)
        if "nnx" in type(self._inner).__module__:
            args, kwargs = copy_state((args, kwargs))
        inputs = self.leaf_names = LeafNames.of_call(self._inner, args, kwargs)
        results: list[Any] = []

        def stand_in(*pure_args: Any, **pure_kwargs: Any) -> Any:
            assert self._library is not None
            info = self._trace(self._library.jitted, pure_args, pure_kwargs).out_info
            results.extend(jax.tree.leaves(info))
            return info

        returned = self._library.invoke(stand_in, args, kwargs)
        # The library has put the abstract results where the real ones would go, which tells their paths.
        outputs = LeafNames.of_call(self._inner, args, kwargs, result=returned)
        paths = [path or self._library.own_output for path in outputs.take(results)]
        jaxpr = rename(self._traced.jaxpr, inputs.take(self.flat), paths)
        return jit.with_jaxpr(self._traced, jaxpr)

    def as_function(self, run_flat: Callable[[list[Any]], list[Any]]) -> Callable[..., Any]:
        """A function with the user's own signature, around one from flat arguments to flat results."""
        traced = self._traced
        library = self._library or Wrapped(self._inner, lambda call, args, kwargs: call(*args, **kwargs))

        def stand_in(*args: Any, **kwargs: Any) -> Any:
            leaves, fixed = _flatten(library.jitted, args, kwargs)
            if fixed != self._fixed:
                raise Error(
                    f"this stage of {self.name} was traced for other static values or another tree of "
                    f"arguments: {self._fixed}, not {fixed}; explore the new call"
                )
            with self.context():
                results = run_flat(jit.leading_constants(traced) + leaves)
            if len(results) != traced.out_tree.num_leaves:
                return results
            return _release(jax.tree.unflatten(traced.out_tree, results))

        def function(*args: Any, **kwargs: Any) -> Any:
            return library.invoke(stand_in, *self._complete(args, kwargs))

        function.__name__ = function.__qualname__ = self.name
        return function

    def _keep_nnx_updates(self) -> None:
        """Take a plain function that updates NNX variables through ``nnx.jit``: ``jit`` would drop them."""
        function = self.function
        own: tuple[Any, ...] = ()
        if has_variables(getattr(function, "__self__", None)):
            function, own = function.__func__, (function.__self__,)
        elif has_variables(function) and not isinstance(function, functools.partial):
            function, own = type(function).__call__, (function,)
        if not own and not has_variables((self.args, self.kwargs)):
            return
        updated = []

        def probe(*args: Any, **kwargs: Any) -> None:
            before = jax.tree.leaves((args, kwargs))
            function(*args, **kwargs)
            updated.append(list(map(id, before)) != list(map(id, jax.tree.leaves((args, kwargs)))))

        # The real trace meets any error again, and reports it.
        with suppress(Exception):
            jax.eval_shape(probe, *own, *self.args, **self.kwargs)
        if any(updated):
            self._inner, self._bound_args = sys.modules["flax.nnx"].jit(function), own
            self._library = take_apart(self._inner)

    def _complete(self, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
        return (*self._bound_args, *args), {**self._bound_kwargs, **kwargs}

    def _trace(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self.flat, self._fixed = _flatten(function, args, kwargs)
        held_args, held_kwargs, any_held = _hold(function, args, kwargs)
        if not jit.is_jitted(function):
            # A new wrapper each time: JAX would answer from its cache though a global has changed since.
            function = jax.jit(_releasing(function, any_held))
        elif any_held:
            function = jit.rejit(function, lambda inner: _releasing(inner, True))
        self._traced = function.trace(*held_args, **held_kwargs)
        self.flat = jit.leading_constants(self._traced) + self.flat
        self.donated = jit.donated(self._traced)
        return self._traced


@jax.tree_util.register_static
class _Held:
    """A leaf that ``jit`` would refuse, on its way past ``jit``."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Held) and (self.value is other.value or (self.value == other.value) is True)

    def __hash__(self) -> int:
        return hash(type(self.value))

    def __repr__(self) -> str:
        return repr(self.value)


def refused(leaf: Any) -> bool:
    """Whether ``jit`` would not take the leaf."""
    if isinstance(leaf, jax.Array | jax.ShapeDtypeStruct | jax.core.AbstractValue | int | float):
        return False
    try:
        jax.typeof(leaf)
    except TypeError:
        return True
    return False


def split_arguments(function: Any, args: Any, kwargs: Any) -> tuple[Any, dict[Any, Any]]:
    """The traced ``(args, kwargs)``, and those that the function declares static, by position or name."""
    jitted = getattr(function, "jitted_fn", function)
    return jit.split_static(jitted, args, kwargs) if jit.is_jitted(jitted) else ((args, kwargs), {})


def _hold(function: Any, args: Any, kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any], bool]:
    """The arguments with their refused leaves held, and whether there were any."""
    traced, static = split_arguments(function, args, kwargs)
    if not any(map(refused, jax.tree.leaves(traced))):
        return args, kwargs, False

    def hold(key: int | str, value: Any) -> Any:
        return value if key in static else _held(value)

    return tuple(map(hold, range(len(args)), args)), {k: hold(k, v) for k, v in kwargs.items()}, True


def _flatten(function: Any, args: Any, kwargs: Any) -> tuple[list[Any], Any]:
    """The leaves that are traced, and everything about the call that is not."""
    traced, static = split_arguments(function, *_hold(function, args, kwargs)[:2])
    leaves, tree = jax.tree.flatten(traced)
    return leaves, (tree, static)


def _held(tree: Any) -> Any:
    return jax.tree.map(lambda leaf: _Held(leaf) if refused(leaf) else leaf, tree)


def _release(value: Any) -> Any:
    leaves, tree = jax.tree.flatten(value, is_leaf=lambda part: isinstance(part, _Held))
    if not any(isinstance(leaf, _Held) for leaf in leaves):
        return value
    return jax.tree.unflatten(tree, [leaf.value if isinstance(leaf, _Held) else leaf for leaf in leaves])


def _releasing(function: Any, any_held: bool) -> Callable[..., Any]:
    """The function behind a wrapper that lets held leaves go, and holds those that come back."""

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not any_held:
            return function(*args, **kwargs)
        return _held(function(*map(_release, args), **{name: _release(v) for name, v in kwargs.items()}))

    functools.update_wrapper(wrapper, function, updated=())
    wrapper.__name__ = name_of(function)
    return wrapper


def unbind(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """A jitted function under partials, bound methods and ``__call__``, with the arguments that they add."""
    inner = function
    args: tuple[Any, ...] = ()
    kwargs: dict[str, Any] = {}
    while not jit.is_jitted(inner) and take_apart(inner) is None:
        if "stands_for" in getattr(inner, "__dict__", ()):  # a `gx.watch`
            inner = inner.stands_for
        elif isinstance(inner, functools.partial) or _is_equinox_partial(inner):
            inner, args, kwargs = inner.func, (*inner.args, *args), {**inner.keywords, **kwargs}
        elif isinstance(inner, types.MethodType) or type(inner).__name__ == "BoundMethod":
            inner, args = inner.__func__, (inner.__self__, *args)
        elif inspect.isroutine(inner) or inspect.isclass(inner):
            return function, (), {}
        else:
            inner, args = inspect.getattr_static(type(inner), "__call__", len), (inner, *args)
    return inner, args, kwargs


def is_jitted_call(function: Any) -> bool:
    inner = unbind(function)[0]
    return jit.is_jitted(inner) or take_apart(inner) is not None


def _is_equinox_partial(function: Any) -> bool:
    return type(function).__name__ == "Partial" and type(function).__module__.startswith("equinox")


def name_of(function: Any) -> str:
    while isinstance(function, functools.partial) or _is_equinox_partial(function):
        function = function.func
    name = getattr(function, "__name__", None)
    return name if isinstance(name, str) else type(function).__name__
