"""jaxlib's readers of MLIR bytecode and of HLO protos."""

from typing import Any

from . import private

_FEATURE = "Reading MLIR bytecode"


def hlo_text(module: bytes) -> str:
    """The text of a serialized ``HloModuleProto``."""
    return (
        private("Reading an HLO proto", "jaxlib.xla_client:XlaComputation")(module)
        .get_hlo_module()
        .to_string()
    )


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
