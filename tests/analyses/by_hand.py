"""Programs as source text, so that a test can type what ``fit`` proposes. Each defines ``step`` and ``args``."""

import ast
import functools
import itertools
import sys
import textwrap
import types

import jax
import jax.numpy as jnp

_numbers = itertools.count()


def load(text, folder, **names):
    """The text as a module, in a file of its own."""
    module = types.ModuleType(f"typed_{next(_numbers)}")
    module.__file__ = str(folder / f"{module.__name__}.py")
    (folder / f"{module.__name__}.py").write_text(text := textwrap.dedent(text))
    vars(module).update(functools=functools, jax=jax, jnp=jnp, **names)
    sys.modules[module.__name__] = module
    exec(compile(text, module.__file__, "exec"), vars(module))
    return module


def typed(option, text, folder, **names):
    """The function and the arguments that the text has once the option's code is put at the option's lines."""
    tree = ast.parse(textwrap.dedent(text))
    for change in option.changes:
        if change.kind == "checkpoint":
            tree = _Typist(change).visit(tree)
    module = load(ast.unparse(tree), folder, **names)
    donations = [change.code for change in option.changes if change.kind == "donate"]
    return eval(donations[0], {**vars(module), "f": module.step}) if donations else module.step, module.args


class _Typist(ast.NodeTransformer):
    def __init__(self, change):
        self.line, self.done = change.source.line, False
        [new] = ast.parse(change.code + " pass" * change.code.endswith(":")).body
        self.new = ast.increment_lineno(new.value if isinstance(new, ast.Expr) else new, 10**6)

    def visit(self, node):
        if self.done or getattr(node, "lineno", None) != self.line or not self._is_replaced(node):
            return self.generic_visit(node)
        self.done = True
        if isinstance(node, ast.FunctionDef):
            node.decorator_list = self.new.decorator_list
            return node
        return self.new

    def _is_replaced(self, node):
        if isinstance(self.new, ast.Call):
            parts = [ast.unparse(part) for part in ast.walk(self.new) if isinstance(part, ast.expr)]
            wrapped = node.func if isinstance(node, ast.Call) else node
            return isinstance(node, ast.Call | ast.Lambda) and ast.unparse(wrapped) in parts
        return type(node) is type(self.new)
