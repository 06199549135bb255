import jax
import jax.numpy as jnp

from graphviz_ext._jax.bytecode import read_bytecode


def test_a_portable_artifact_comes_back_as_stablehlo():
    exported = jax.export.export(jax.jit(jnp.sin))(1.0)
    assert "stablehlo.sine" in str(read_bytecode(exported.mlir_module_serialized))
