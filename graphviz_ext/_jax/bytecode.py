"""jaxlib's reader of MLIR bytecode."""

from typing import Any

from . import private

_FEATURE = "Reading MLIR bytecode"


def read_bytecode(data: bytes) -> Any:
    """The module, in StableHLO if the bytecode is a portable artifact in the versioned dialect."""
    context = private(_FEATURE, "jax.interpreters.mlir:make_ir_context")()
    context.allow_unregistered_dialects = True
    if b"StableHLO_v" in data[:64]:
        deserialize = private(_FEATURE, "jaxlib.mlir.dialects.stablehlo:deserialize_portable_artifact")
        return deserialize(context, data)
    module = private(_FEATURE, "jaxlib.mlir.ir:Module").parse(data, context)
    if any(
        op.operation.name.startswith("vhlo.") for op in module.body.operations
    ):  # From before it had that mark.
        return private(_FEATURE, "jaxlib.mlir.dialects.stablehlo:deserialize_portable_artifact")(
            context, data
        )
    return module
