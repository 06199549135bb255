"""Small programs as HLO and MLIR text, written by hand or made by JAX."""

import os
from functools import cache
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

HLO = r"""HloModule sample, is_scheduled=true

%plus (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %sum = f32[] add(%a, %b)
}

%fusing (first: f32[4,2], second: f32[4,2]) -> f32[4,2] {
  %second = f32[4,2]{1,0} parameter(1)
  %first = f32[4,2]{1,0} parameter(0)
  %product = f32[4,2]{1,0} multiply(%first, %second)
  ROOT %squashed = f32[4,2]{1,0} tanh(%product)
}

%test (tested: (s32[], f32[4,2])) -> pred[] {
  %tested = (s32[], f32[4,2]{1,0}) parameter(0)
  %count = s32[] get-tuple-element(%tested), index=0
  %limit = s32[] constant(3)
  ROOT %less = pred[] compare(%count, %limit), direction=LT
}

%step (state: (s32[], f32[4,2])) -> (s32[], f32[4,2]) {
  %state = (s32[], f32[4,2]{1,0}) parameter(0)
  %i = s32[] get-tuple-element(%state), index=0
  %one = s32[] constant(1)
  %next = s32[] add(%i, %one)
  %h = f32[4,2]{1,0} get-tuple-element(%state), index=1
  %fused = f32[4,2]{1,0} fusion(%h, %h), kind=kLoop, calls=%fusing
  ROOT %again = (s32[], f32[4,2]{1,0}) tuple(%next, %fused)
}

%keep (kept: f32[4,2]) -> f32[4,2] {
  ROOT %kept = f32[4,2]{1,0} parameter(0)
}

%flip (given: f32[4,2]) -> f32[4,2] {
  %given = f32[4,2]{1,0} parameter(0)
  ROOT %flipped = f32[4,2]{1,0} negate(%given)
}

ENTRY %main (x: f32[4,2], which: s32[]) -> (f32[], f32[4,2]) {
  %x = f32[4,2]{1,0} parameter(0), sharding={replicated}, metadata={op_name="params[\'\303\251\']"}
  %which = s32[] parameter(1)
  %start = (s32[], f32[4,2]{1,0}) tuple(%which, %x)
  %loop = (s32[], f32[4,2]{1,0}) while(%start), condition=%test, body=%step
  %y = f32[4,2]{1,0} get-tuple-element(%loop), index=1
  %zero = f32[] constant(0)
  %total = f32[] reduce(%x, %zero), dimensions={0,1}, to_apply=%plus, control-predecessors={%loop}, metadata={op_name="jit(f)/transpose(jvp(Model))/norm/reduce_sum" source_file="/home/ada/model.py" source_line=12}
  %choice = f32[4,2]{1,0} conditional(%which, %x, %y), branch_computations={%keep, %flip}
  ROOT %results = (f32[], f32[4,2]{1,0}) tuple(%total, %choice)
}
"""  # noqa: E501

MLIR = """\
#loc1 = loc("params['w']")
module @sample attributes {mhlo.num_partitions = 2 : i32} {
  sdy.mesh @mesh = <["x"=2]>
  func.func public @main(%arg0: tensor<4x2xf32> {sdy.sharding = #sdy.sharding<@mesh, [{"x"}, {}]>} loc(#loc1), %arg1: tensor<i32>) -> (tensor<f32> {jax.result_info = "result['loss']"}, tensor<4x2xf32>) {
    %0:2 = stablehlo.while(%i = %arg1, %h = %arg0) : tensor<i32>, tensor<4x2xf32>
    cond {
      %4 = stablehlo.compare LT, %i, %arg1, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
      stablehlo.return %4 : tensor<i1>
    } do {
      %4 = func.call @squash(%h) : (tensor<4x2xf32>) -> tensor<4x2xf32>
      %5 = stablehlo.add %i, %i : tensor<i32>
      stablehlo.return %5, %4 : tensor<i32>, tensor<4x2xf32>
    }
    %cst = stablehlo.constant dense<0xFF800000> : tensor<f32>
    %1 = stablehlo.reduce(%0#1 init: %cst) applies stablehlo.maximum across dimensions = [0, 1] : (tensor<4x2xf32>, tensor<f32>) -> tensor<f32> loc(#loc6)
    %2 = "stablehlo.case"(%arg1) ({
      stablehlo.return %arg0 : tensor<4x2xf32>
    }, {
      %4 = stablehlo.negate %0#1 : tensor<4x2xf32>
      stablehlo.return %4 : tensor<4x2xf32>
    }) : (tensor<i32>) -> tensor<4x2xf32>
    return %1, %2 : tensor<f32>, tensor<4x2xf32>
  }
  func.func private @squash(%arg0: tensor<4x2xf32>) -> tensor<4x2xf32> {
    %0 = stablehlo.tanh %arg0 : tensor<4x2xf32>
    return %0 : tensor<4x2xf32>
  }
}
#loc2 = loc("/home/ada/model.py":12:4 to :19)
#loc3 = loc("/home/ada/train.py":30:0)
#loc4 = loc("layer"(#loc2))
#loc5 = loc("step"(#loc3))
#loc6 = loc("jit(f)/jvp(Model)/norm/reduce_max"(callsite(#loc4 at #loc5)))
"""  # noqa: E501


def control_flow():
    def f(x, params):
        x, picks = jax.lax.scan(lambda c, w: (jnp.sin(c) + w, jnp.argmax(c)), x, params["w"])
        x = jax.lax.cond(x[0] > 0, jnp.cos, lambda z: jnp.sort(z)[::-1], x)
        x = jax.lax.while_loop(lambda z: z.sum() < 9, lambda z: z.at[picks[0]].add(1.0), x)
        return {"a": jnp.where(x > 0, x, 0).sum(), "b": jax.lax.top_k(params["w"][picks].T, 2)}

    return f, (jnp.ones(3), {"w": jnp.ones((5, 3))})


def mesh():
    return Mesh(np.array(jax.devices()[:4]).reshape(2, 2), ("data", "model"))


def placed(shape, *spec):
    return jax.ShapeDtypeStruct(shape, jnp.float32, sharding=NamedSharding(mesh(), P(*spec)))


def sharded():
    def f(x, w):
        y = jax.lax.with_sharding_constraint(jnp.tanh(x @ w), NamedSharding(mesh(), P("data", "model")))
        specs = {"in_specs": P("data", "model"), "out_specs": P(None, "model")}
        return jax.shard_map(lambda part: jax.lax.psum(part, "data"), mesh=mesh(), **specs)(y), y.sum(1)

    return f, (placed((8, 8), "data", None), placed((8, 8), None, "model"))


@cache
def text_of(program, stage):
    f, args = program()
    lowered = jax.jit(f).lower(*args)
    if stage == "compile":
        return lowered.compile().as_text()
    return lowered.as_text("hlo" if stage == "hlo" else None, debug_info=True)


def corpus(suffix):
    """The files under the folder that ``GRAPHVIZ_EXT_CORPUS`` names, for holding the readers against real dumps."""
    folder = os.environ.get("GRAPHVIZ_EXT_CORPUS")
    return sorted(Path(folder).rglob(f"*.{suffix}")) if folder else []


def essence(graph):
    """All of a graph but the lines of its text."""
    return [
        (n.id, n.kind, n.op, n.name, n.inputs, n.types, dict(n.attrs), n.source, n.scope, n.calls, n.after)
        for n in graph.nodes
    ]
