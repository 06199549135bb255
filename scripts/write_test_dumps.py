"""Write the installed JAX's spellings of one small program, which the tests read under every other JAX.

python -m scripts.write_test_dumps
"""

import os
import re
import tempfile
from pathlib import Path

os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="8")

import jax
import jax.numpy as jnp
from jax import P, lax

FOLDER = Path(__file__).parent.parent / "tests" / "dialects" / "dumps"


def shard(x: jax.Array) -> jax.Array:
    def step(carry: tuple[jax.Array, jax.Array], _: None) -> tuple[tuple[jax.Array, jax.Array], None]:
        return (jnp.tanh(carry[0]), carry[0] * carry[1]), None

    first, second = lax.scan(step, (x, x), length=5)[0]
    return lax.psum(first + second, "b")


def main() -> None:
    mesh = jax.make_mesh((4, 2), ("a", "b"), axis_types=(jax.sharding.AxisType.Auto,) * 2)
    function = jax.jit(jax.shard_map(shard, mesh=mesh, in_specs=P("a", "b"), out_specs=P("a")))
    lowered = function.lower(
        jax.ShapeDtypeStruct((8, 6), "float32", sharding=jax.NamedSharding(mesh, P("a", "b")))
    )
    with tempfile.TemporaryDirectory() as folder:
        lowered.compile({"xla_dump_to": folder})
        dump = next(Path(folder).glob("*after_optimizations.txt")).read_text()
    version = "_".join(jax.__version__.split(".")[:2])
    for suffix, text in (("mlir", lowered.as_text(debug_info=True)), ("hlo", dump)):
        (FOLDER / f"jax_{version}.{suffix}").write_text(re.sub(r'"/[^"]*/(?=[^"/]*\.py")', '"', text))


if __name__ == "__main__":
    main()
