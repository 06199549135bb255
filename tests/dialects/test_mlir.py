import re

import jax
import pytest
from jax.interpreters.mlir import ir

from graphviz_ext.dialects.mlir import read_mlir
from graphviz_ext.dialects.text import MAX_NESTING, ParseError
from graphviz_ext.model import Call, GraphWarning
from tests import oracles, programs, samples


def main(*lines, type_="tensor<2xf32>"):
    return f"func.func @main(%x: {type_}) {{\n" + "".join(f"  {line}\n" for line in lines) + "  return\n}\n"


def hold_against_jaxlib(text):
    """Both forms give jaxlib's operations and edges, and the types that its generic form spells out."""
    generic = oracles.parse_mlir(text).operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    graphs = read_mlir(text), read_mlir(generic)
    for graph in graphs:
        graph.check()
        assert oracles.mlir_by_graph(graph) == oracles.mlir_by_jaxlib(text)
    for one, other in zip(*(graph.nodes for graph in graphs)):
        assert (one.id, one.calls) == (other.id, other.calls)
        assert one.source in (other.source, None)  # jaxlib makes up a location where there is none.
        assert one.types == other.types or ("unknown" in one.types and "hlo." not in one.op)
    return graphs


@pytest.mark.parametrize("program", [samples.control_flow, samples.sharded, programs.mlp_grad])
def test_operations_and_edges_are_those_that_jaxlib_finds(program):
    custom, generic = hold_against_jaxlib(samples.text_of(program, "lower"))
    shared = (
        "value",
        "dimensions",
        "permutation",
        "broadcast_dimensions",
        "start_indices",
        "strides",
        "callee",
    )
    for one, other in zip(custom.nodes, generic.nodes):
        assert one.name == other.name or one.kind in ("op", "constant")
        for key in (*shared, "comparison_direction", "lhs_contracting_dimensions", "k"):
            assert one.attrs.get(key) == other.attrs.get(key)


@pytest.mark.parametrize("path", samples.corpus("mlir"), ids=lambda path: path.name)
def test_a_corpus_file_is_read_as_jaxlib_reads_it(path):
    read_mlir(path.read_text()).check()
    try:
        hold_against_jaxlib(path.read_text())
    except ir.MLIRError:
        pytest.skip("jaxlib refuses this file")


@pytest.mark.parametrize(
    "text",
    [
        samples.MLIR,
        "func.func @main(%x: tensor<f32>) -> tensor<f32> { %0 = stablehlo.abs %x : tensor<f32> "
        "%1 = stablehlo.add %0, %x : tensor<f32> return %1 : tensor<f32> }",
        main("%a = stablehlo.add", "  %x,", "  %x // twice", "  : tensor<2xf32>"),
        main('%a, %b = "new.op"(%x) {note = "%y {"} : (tensor<2xf32>) -> (i1, tensor<?xui8>)'),
        "!t = tensor<2xf32>\n" + main("%a = stablehlo.abs %x : !t", type_="!t"),
    ],
)
def test_hand_written_forms_are_read_as_jaxlib_reads_them(text):
    hold_against_jaxlib(text)


def test_a_module_object_is_read_like_its_text():
    f, args = programs.mlp_grad()
    lowered = jax.jit(f).lower(*args)
    graph = read_mlir(lowered.compiler_ir("stablehlo"))
    assert samples.essence(graph) == samples.essence(read_mlir(lowered.as_text(debug_info=True)))


def test_calls_say_how_values_cross():
    graph = read_mlir(samples.MLIR, "s")
    calls = {node.op: node.calls for node in graph.nodes if node.calls}
    assert [call[1:] for call in calls["stablehlo.while"]] == [
        ("cond", (0, 1), (None,), ()),
        ("body", (0, 1), (0, 1), ((0, 0), (1, 1))),
    ]
    assert [(call.role, call.results) for call in calls["stablehlo.case"]] == [
        ("branch 0", (0,)),
        ("branch 1", (0,)),
    ]
    assert calls["func.call"] == (Call("s:@squash/", "", (0,), (0,)),)


def test_names_shardings_constants_and_places():
    graph = read_mlir(samples.MLIR)
    first = graph[graph.entry.inputs[0]]
    assert (graph.name, first.name, first.types) == ("sample", "params['w']", ("f32[4,2]",))
    assert (first.attrs["sharding"], first.attrs["mesh"]) == (
        '#sdy.sharding<@mesh, [{"x"}, {}]>',
        '<["x"=2]>',
    )
    assert [graph[id].name for id in graph.entry.outputs] == ["result['loss']", "result[1]"]
    assert graph.find(op="stablehlo.constant")[0].attrs["value"] == "-inf"
    (reduce,) = graph.find(op="stablehlo.reduce")
    assert [frame[:6] for frame in reduce.stack] == [
        ("/home/ada/train.py", 30, "step", 0, None, None),
        ("/home/ada/model.py", 12, "layer", 4, 12, 19),
    ]
    assert (reduce.scope, reduce.transforms) == (("Model", "norm"), ("jvp",))
    assert "stablehlo.reduce" in samples.MLIR.splitlines()[reduce.text_line - 1]


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("tensor<i1>", "bool[]"),
        ("tensor<?x3xui8>", "u8[?,3]"),
        ("tensor<2xcomplex<f32>>", "c64[2]"),
        ("tensor<2xf8E4M3FN>", "f8_e4m3fn[2]"),
        ("tuple<tensor<2xbf16>, tuple<!stablehlo.token>>", "(bf16[2], (token))"),
        ("tensor<3x!quant.uniform<i8:f32, 0.5:-128>>", "quant<i8:f32>[3]"),
    ],
)
def test_types(written, read):
    assert read_mlir(main(type_=written)).nodes[0].types == (read,)


def test_an_operation_of_an_unknown_dialect_is_kept_in_its_custom_form():
    graph = read_mlir(main("%y = vendor.warp %x by %x, speed = 9 {fast} : tensor<2xf32> -> tensor<4xf32>"))
    (node,) = graph.find(op="vendor.warp")
    assert (len(node.inputs), node.types, node.attrs["speed"], node.attrs["fast"]) == (
        2,
        ("f32[4]",),
        9,
        True,
    )


def test_a_function_of_an_unknown_dialect_is_kept():
    graph = read_mlir(main() + main("%a = new.op %x").replace("func.func @main", "vendor.kernel @k"))
    assert [region.name for region in graph.regions.values()] == ["main", "k"]


def test_an_elided_constant_has_no_value():
    text = main("%c = stablehlo.constant dense_resource<__elided__> : tensor<9xf32>")
    assert dict(read_mlir(text).nodes[1].attrs) == {"value": "elided", "elided": True}


def test_a_function_may_call_itself():
    graph = read_mlir(main("call @main(%x) : (tensor<2xf32>) -> ()"))
    assert graph.callers(graph.entry.id) and graph.view().nodes


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        (main("%a = stablehlo.abs %y : tensor<2xf32>"), 2, "a value that is defined, found %y"),
        (main("%a = stablehlo.abs %x#1 : tensor<2xf32>"), 2, "found %x#1"),
        (main(*["%a = stablehlo.abs %x : tensor<2xf32>"] * 2), 3, "a new name"),
        (main("%a = stablehlo.abs %x : tensor<2xf32>", "what is this"), 3, "an operation"),
        (main("%a = stablehlo.abs %x : tensor<2xf32>", "%b = ???"), 3, "an operation"),
        (
            main("%a = stablehlo.abs(%x : tensor<2xf32>", "%b = stablehlo.abs %x : tensor<2xf32>"),
            2,
            "brackets to be closed before '%b = ",
        ),
        (main("%a = call @gone(%x) : (tensor<2xf32>) -> tensor<2xf32>"), 2, "a function"),
        (main("%a:999999 = new.op"), 2, "a type for each"),
        (main("%a = stablehlo.abs %x : tensor<2xf32>").replace("return", "eturn %a"), 2, "a 'return'"),
        ("module {\n}", 1, "a function"),
        ("module { " * 9999, 1, f"limit of {MAX_NESTING}"),
        (main("%a = new.op " + "[" * 9999 + "]" * 9999), 2, f"limit of {MAX_NESTING}"),
    ],
    ids=lambda value: str(value)[-40:],
)
def test_an_error_has_the_line_and_what_was_expected(text, line, expected):
    with pytest.raises(ParseError, match=f"^line {line}: .*{re.escape(expected)}"):
        read_mlir(text)


def test_wherever_the_text_is_cut_there_is_a_warning_and_a_part_of_the_graph():
    whole = {(node.id, node.op, node.inputs) for node in read_mlir(samples.MLIR).nodes}
    for end in range(samples.MLIR.index("      stablehlo.return %4"), samples.MLIR.index("}\n#loc2")):
        with pytest.warns(GraphWarning, match="truncated"):
            graph = read_mlir(samples.MLIR[:end])
        graph.check()
        read = {(node.id, node.op, node.inputs) for node in graph.nodes if node.kind != "output"}
        assert read <= whole and graph.find(op="stablehlo.compare")


@pytest.mark.parametrize("generic", [False, True])
def test_a_module_on_one_line_loses_no_operation(generic):
    effect = "stablehlo.custom_call @effect(%x) : (tensor<2xf32>) -> ()"
    module = oracles.parse_mlir(main(effect, effect, effect))
    text = module.operation.get_asm(print_generic_op_form=generic, enable_debug_info=True)
    assert oracles.mlir_by_graph(read_mlir(" ".join(text.split()))) == oracles.mlir_by_jaxlib(text)


def test_deeply_nested_types_are_refused():
    with pytest.raises(ParseError, match="nested deeper than the limit"):
        read_mlir(main(type_="tuple<" * 1000 + ">" * 1000))


def test_a_cut_among_the_locations_is_noticed():
    text = oracles.parse_mlir(main("%0 = stablehlo.abs %x : tensor<2xf32>")).operation.get_asm(
        enable_debug_info=True
    )
    with pytest.warns(GraphWarning, match="truncated.*source lines are missing"):
        assert read_mlir(text[: text.rindex("\n#loc") + 1]).find(op="stablehlo.abs")


def test_a_terminator_has_no_region():
    with pytest.raises(ParseError, match="line 2: expected '}' after"):
        read_mlir(main("return {", "stablehlo.return", "}"))


@pytest.mark.parametrize(
    "third, problem",
    [
        ("%0 = stablehlo.abs %1", "expected a new name, found %0 again"),
        ("%x = stablehlo.abs %1", "expected a new name, found %x again"),
        ("%2 = stablehlo.add %1, %9", "expected a value that is defined, found %9"),
        ("%2 = stablehlo.abs %1#1", "expected a value that is defined, found %1#1"),
    ],
)
def test_a_fault_is_told_with_its_line(third, problem):
    lines = ["%0 = stablehlo.abs %x", "%1 = stablehlo.abs %0", third, "%3 = stablehlo.abs %0"]
    with pytest.raises(ParseError, match=f"line 4: {problem}"):
        read_mlir(main(*(f"{line} : tensor<2xf32>" for line in lines)))
