"""Layers and phases are found from dataflow alone: a module without its metadata shows the same repeats."""

import jax
import jax.numpy as jnp
import optax
import pytest
from jax import lax, nn

import graphviz_ext as gx
from tests import programs
from tests.libraries import needs_gpu_compiler
from tests.view.helpers import boxes, check, check_every_depth, graph_of, named, stripped

TOKENS = jnp.ones((2, 12), int)


def shaped(*shape):
    return jax.ShapeDtypeStruct(shape, jnp.float32)


def rms(x):
    return x * lax.rsqrt(jnp.mean(x * x, -1, keepdims=True) + 1e-6)


def block(x, p, window=None):
    q, k, v = (rms(x) @ p[name] for name in "qkv")
    mask = (
        jnp.tri(12, dtype=bool)
        if window is None
        else jnp.tri(12, dtype=bool) & ~jnp.tri(12, k=-window, dtype=bool)
    )
    x = x + nn.softmax(jnp.where(mask, q @ k.mT / 4, -1e9)) @ v @ p["o"]
    h = rms(x)
    return x + (nn.silu(h @ p["gate"]) * (h @ p["up"])) @ p["down"]


def layer_shapes(hidden=48, *stack):
    square = {name: shaped(*stack, 16, 16) for name in "qkvo"}
    wide = {name: shaped(*stack, 16, hidden) for name in ("gate", "up")}
    return square | wide | {"down": shaped(*stack, hidden, 16)}


def decoder(params, tokens):
    x = params["table"][tokens]
    if isinstance(params["layers"], dict):
        x = lax.scan(lambda x, p: (block(x, p), None), x, params["layers"])[0]
    else:
        for k, p in enumerate(params["layers"]):
            x = block(x, p, 4 if k % 2 else None)
    return rms(x) @ params["head"]


def weights(layers):
    return {"table": shaped(50, 16), "layers": layers, "head": shaped(16, 50)}


def training(model, params, *batch):
    optimizer = optax.adam(0.1)

    def step(params, state, *batch):
        def loss(params):
            logits = model(params, *batch)
            return -nn.log_softmax(logits)[..., 0].mean()

        value, grads = jax.value_and_grad(loss)(params)
        updates, state = optimizer.update(grads, state)
        return optax.apply_updates(params, updates), state, value

    return gx.explore(step, params, jax.eval_shape(optimizer.init, params), *batch)


def resnet(params, x):
    def conv(x, kernel, stride=1):
        x = lax.conv_general_dilated(
            x, kernel, (stride, stride), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return (x - x.mean((0, 1, 2))) * lax.rsqrt(x.var((0, 1, 2)) + 1e-5)

    x = lax.reduce_window(
        nn.relu(conv(x, params["stem"])), -jnp.inf, lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "SAME"
    )
    for first, second, *projection in params["blocks"]:
        h = conv(nn.relu(conv(x, first, 1 + len(projection))), second)
        x = nn.relu(h + (conv(x, *projection, 2) if projection else x))
    return x.mean((1, 2)) @ params["head"]


def resnet_weights():
    narrow, wide = [(shaped(3, 3, n, n),) * 2 for n in (4, 8)]
    widening = shaped(3, 3, 4, 8), shaped(3, 3, 8, 8), shaped(1, 1, 4, 8)
    return {
        "stem": shaped(5, 5, 3, 4),
        "blocks": [narrow] * 3 + [widening] + [wide] * 3,
        "head": shaped(8, 10),
    }


def view_without_names(run, stage):
    return check_every_depth(stripped(run[stage].text))


def folds(view, within):
    return [box.repeat for box in view.tree.boxes if box.repeat and within in (box.parent or "") and box.repeat > 1
            and box.label.startswith(("layer", "block", "Block"))]  # fmt: skip


@pytest.mark.parametrize("stage", ["hlo", "compile"])
def test_a_decoder_is_an_embedding_layers_and_a_head(stage):
    view = view_without_names(gx.explore(decoder, weights([layer_shapes()] * 6), TOKENS), stage)
    assert [box.label for box in view.nodes if box.group and not box.parent][-2:] == ["layer ×6", "head"]
    fold = named(view.nodes, "layer ×6")
    assert fold.slots == ("attention", "gated MLP") and "inferred" in fold.detail
    assert [id.rpartition("/")[2] for id in view.groups if id.count("/") == 2 and "/layer 3/" in id][-2:] == [
        "attention block",
        "gated MLP block",
    ]


def test_layers_of_two_sizes_fold_and_say_so():
    view = view_without_names(
        gx.explore(decoder, weights([layer_shapes(48), layer_shapes(80)] * 3), TOKENS), "hlo"
    )
    assert "size" in named(view.nodes, "layer ×6").detail


def test_named_layers_that_alternate_fold_and_say_so():
    view = graph_of(decoder, weights([layer_shapes()] * 6), TOKENS).view()
    assert named(view.nodes, "block ×6").detail.startswith("alternate in operations")


@pytest.mark.parametrize("stage", ["hlo", "compile", pytest.param("gpu", marks=needs_gpu_compiler)])
def test_a_training_step_has_the_same_repeats_without_its_names(stage):
    f, args = programs.train_step(4)
    run = gx.explore(f, *args)
    view = view_without_names(*((run.for_device("H100"), "compile") if stage == "gpu" else (run, stage)))
    assert [label for label in boxes(view) if label in ("forward", "backward", "optimizer")] == [
        "forward",
        "backward",
        "optimizer",
    ]
    assert (
        folds(view, "forward")
        == folds(view, "backward")
        == folds(run["trace"].graph.view(), "forward")
        == [4]
    )
    assert any(box.label.startswith("Adam") for box in view.tree.boxes if box.id.startswith("optimizer/"))


def test_each_weight_has_its_adam():
    view = view_without_names(training(decoder, weights([layer_shapes()] * 3), TOKENS), "hlo")
    assert (
        sum(box.repeat or 1 for box in view.tree.boxes if box.parent == "optimizer" and "Adam" in box.label)
        >= 21
    )


@pytest.mark.parametrize("stage", ["hlo", "compile"])
def test_a_scan_over_weights_is_a_stack_of_layers(stage):
    view = view_without_names(training(decoder, weights(layer_shapes(48, 7)), TOKENS), stage)
    assert folds(view, "forward") == folds(view, "backward") == [7]


def test_a_scan_over_time_is_not():
    def rnn(w, xs):
        return lax.scan(lambda h, x: (h + nn.relu(x @ w[0] + h @ w[1]) @ w[2], None), xs[0], xs)[0]

    view = view_without_names(gx.explore(rnn, [shaped(8, 8)] * 3, shaped(9, 2, 8)), "hlo")
    assert named(view.nodes, "while").detail == "9 steps"


@pytest.mark.parametrize("stage", ["trace", "hlo"])
def test_scanned_weights_keep_their_names(stage):
    view = gx.explore(decoder, weights(layer_shapes(48, 7)), TOKENS)[stage].graph.view(expand="all")
    loop = next(box.id for box in view.nodes if box.label in ("lax.scan", "layer ×7"))
    inside = {box.id for box in view.nodes if (box.parent or "").startswith(loop)}
    labels = [edge.label for edge in view.edges if edge.source in inside]
    assert any("gate" in label for label in labels)


@pytest.mark.parametrize("stage", ["hlo", "compile"])
def test_a_resnet_is_a_stem_stages_and_a_head(stage):
    view = view_without_names(gx.explore(resnet, resnet_weights(), shaped(2, 16, 16, 3)), stage)
    assert [box.label for box in view.nodes if box.group and not box.parent] == [
        "stem",
        "block ×3",
        "block ×4",
        "head",
    ]


def test_an_iteration_is_no_stack_of_layers():
    def power(a, x):
        for _ in range(20):
            x = a @ x
            x = x / jnp.linalg.norm(x)
        return x

    view = view_without_names(gx.explore(power, shaped(8, 8), shaped(8)), "hlo")
    assert [box.label for box in view.nodes if box.repeat] == ["matmul ×20"]


def test_turns_with_constants_of_their_own_fold():
    def euler(x):
        for i in range(300):
            x = x + 0.01 * jnp.sin(x + (i + 1) * 0.5)
        return x

    view = graph_of(euler, jnp.ones(4)).view()
    check(view)
    [fold] = [box for box in view.nodes if box.repeat]
    assert (fold.repeat, fold.detail) == (300, "differ in a constant: 0.5, 1, …, 150")


def test_a_part_is_named_for_its_main_operation():
    def tangle(ws, x):
        for k, w in enumerate(ws):
            x = [jnp.sin, jnp.cos, jnp.tanh, jnp.exp, jnp.abs][k * k % 7 % 5](x @ w)[:, :8]
            x = jnp.cumsum(x, 0) if k % 3 == 1 or k % 5 == 0 else x
        return x

    view = check_every_depth(graph_of(tangle, [shaped(8, 24)] * 40, shaped(2, 8)), fold_repeats=False)
    parts = [box.label for box in view.nodes if "part" in box.classes and not box.parent]
    assert parts and all(label.endswith("matmuls, 8→24") for label in parts)


def test_layers_that_grow_by_concatenation_are_one_stack():
    def dense(ws, x):
        for narrow, wide in ws:
            x = jnp.concatenate([x, nn.relu(nn.relu(x) @ narrow) @ wide], -1)
        return x

    ws = [(shaped(8 + 4 * k, 16), shaped(16, 4)) for k in range(9)]
    view = view_without_names(gx.explore(dense, ws, shaped(2, 8)), "hlo")
    assert "size" in named(view.nodes, "layer ×9").detail


def test_a_scope_that_is_a_number_takes_its_parent_s_name():
    def model(ws, x):
        with jax.named_scope("encoder"):
            for k, w in enumerate(ws):
                with jax.named_scope(str(k)):
                    x = jnp.tanh(x @ w)
        return x

    groups = graph_of(model, [shaped(4, 4)] * 3, shaped(2, 4)).view().groups
    assert [id.rpartition("/")[2] for id in groups][-4:] == [
        "encoder ×3",
        "encoder 0",
        "encoder 1",
        "encoder 2",
    ]
