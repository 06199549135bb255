import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import pytest

from graphviz_ext.dialects.hlo import read_header, read_hlo
from graphviz_ext.dialects.text import MAX_CALL_DEPTH, MAX_NESTING, ParseError
from graphviz_ext.model import Call, GraphWarning
from tests import oracles, programs, samples


def entry(*lines):
    return "HloModule m\n\nENTRY main {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


@pytest.mark.parametrize("stage", ["hlo", "compile"])
@pytest.mark.parametrize("program", [samples.control_flow, samples.sharded, programs.mlp_grad])
def test_operations_and_edges_are_those_that_jaxlib_finds(program, stage):
    text = samples.text_of(program, stage)
    graph = read_hlo(text)
    graph.check()
    assert oracles.hlo_by_graph(graph) == oracles.hlo_by_jaxlib(text)


@pytest.mark.parametrize("path", samples.corpus("hlo"), ids=lambda path: path.name)
@pytest.mark.filterwarnings("ignore:.*truncated")
def test_a_corpus_file_is_read_as_jaxlib_reads_it(path):
    text = path.read_text()
    graph = read_hlo(text)
    graph.check()
    try:
        expected = oracles.hlo_by_jaxlib(text)
    except jax.errors.JaxRuntimeError:
        pytest.skip("jaxlib refuses this file")
    assert oracles.hlo_by_graph(graph) == expected


@pytest.mark.parametrize(
    "text",
    [
        samples.HLO,
        " ".join(samples.HLO.split()),
        entry("x = f32[] parameter(0)", "ROOT y = f32[] add(x, f32[] multiply(x, f32[] constant(2)))"),
        entry(
            "x = f32[4] parameter(0)",
            "ROOT r = f32[] reduce(x, f32[] constant(0)), dimensions={0}, to_apply={",
            "  a = f32[] parameter(0)\n b = f32[] parameter(1)\n ROOT c = f32[] add(a, b) }",
        ),
        entry(
            "t = (f32[], (s32[2]{0})) parameter(0)", "g = get-tuple-element((f32[], (s32[2]{0})) %t), index=0"
        ),
        entry("x = f32[<=4]{0:T(128)S(1)} parameter(0) // why", "ROOT y = f32[<=4] /* a */ negate(\n x\n)"),
    ],
)
def test_hand_written_forms_are_read_as_jaxlib_reads_them(text):
    assert oracles.hlo_by_graph(read_hlo(text)) == oracles.hlo_by_jaxlib(text)


def test_calls_say_how_values_cross():
    graph = read_hlo(samples.HLO, "s")
    assert graph["s:loop"].calls == (
        Call("s:%test", "cond", (0,), (None,)),
        Call("s:%step", "body", (0,), (0,), ((0, 0),)),
    )
    assert graph["s:choice"].calls == (
        Call("s:%keep", "branch 0", (1,), (0,)),
        Call("s:%flip", "branch 1", (2,), (0,)),
    )
    assert graph["s:fused"].calls == (Call("s:%fusing", "", (0, 1), (0,)),)
    assert graph["s:total"].calls == (Call("s:%plus", "reducer", (None, None), (None,)),)
    assert graph.regions["s:%fusing"].inputs == ("s:first", "s:second")  # by number, not by place


def test_a_node_keeps_its_type_layout_attributes_order_and_line():
    graph = read_hlo(samples.HLO, "s")
    total = graph["s:total"]
    assert graph["s:x"].types == ("f32[4,2]",)
    assert graph["s:x"].attrs["layout"] == "{1,0}"
    assert graph["s:x"].attrs["sharding"] == "{replicated}"
    assert graph["s:loop"].types == ("(s32[], f32[4,2])",)
    assert total.attrs["dimensions"] == (0, 1)
    assert total.after == ("s:loop",)
    assert "%total =" in samples.HLO.splitlines()[total.text_line - 1]
    assert (total.scope, total.transforms) == (("Model", "norm"), ("transpose", "jvp"))
    assert (total.source.file, total.source.line) == ("/home/ada/model.py", 12)
    assert graph.entry.name == "main" and not graph.entry.ordered


def test_inputs_and_outputs_have_their_pytree_paths():
    graph = read_hlo(samples.HLO, "s")
    assert [graph[id].name for id in graph.entry.inputs] == ["params['é']", "which"]
    assert graph["s:x"].attrs["instruction"] == "x"
    assert [graph[graph[id].inputs[0]].name for id in graph.entry.outputs] == ["total", "choice"]
    named = read_hlo(samples.HLO, output_names=["loss", "state"])
    assert [named[id].name for id in named.entry.outputs] == ["loss", "state"]


def test_source_frames_come_through_the_tables():
    def inner(x):
        return jnp.sin(x)

    def outer(x):
        return inner(x) + 1

    (sine,) = read_hlo(jax.jit(outer).lower(1.0).compile().as_text()).find(op="sine")
    assert (sine.source.file, sine.source.line) == (__file__, inner.__code__.co_firstlineno + 1)
    if len(sine.stack) > 1:  # Older XLA keeps only the innermost frame.
        assert sine.stack[-2].line == outer.__code__.co_firstlineno + 1


def test_unknown_operations_and_attributes_are_kept():
    graph = read_hlo(
        entry("x = q3[2] parameter(0)", 'ROOT y = q3[2] teleport(x), to={a="}"}, how=fast 2, n=3')
    )
    (node,) = graph.find(op="teleport")
    assert dict(node.attrs) == {"to": '{a="}"}', "how": "fast 2", "n": 3}


@pytest.mark.parametrize(
    ("literal", "attrs"),
    [
        ("f32[9] constant({...})", {"value": "elided", "elided": True}),
        ("f32[] constant(2)", {"value": 2.0}),
        ("f32[] constant(-inf)", {"value": "-inf"}),
        ("pred[] constant(true)", {"value": True}),
        ("s32[2,1] constant({ {1}, {2} })", {"value": "[[1], [2]]"}),
    ],
)
def test_constants(literal, attrs):
    assert dict(read_hlo(entry(f"c = {literal}")).nodes[0].attrs) == attrs


def test_a_long_constant_is_cut_short_but_still_tells_from_another():
    def attrs(last):
        return read_hlo(entry(f"c = s32[999] constant({{{'1, ' * 998}{last}}})")).nodes[0].attrs

    assert len(attrs(1)["value"]) < 200 and attrs(1) != attrs(2)


def test_a_name_that_two_computations_use_gives_two_nodes():
    graph = read_hlo(
        "f { p = f32[] parameter(0) }\nENTRY e { p = f32[] parameter(0)\n c = call(p), to_apply=f }"
    )
    graph.check()
    assert len(graph.find(op="parameter")) == 2


def test_instructions_pasted_without_their_computation():
    graph = read_hlo("a = f32[] parameter(0)\nb = f32[] negate(a)")
    assert [node.op for node in graph.nodes] == ["parameter", "negate", "output"]


def test_header():
    assert read_header(samples.HLO).attributes["is_scheduled"] == "true"


@pytest.mark.parametrize(
    ("text", "line", "expected"),
    [
        (entry("x = f32[] parameter(0)", "what is this", "y = f32[] negate(x)"), 5, "an instruction"),
        (entry("x = f32[] parameter(0)", "what is this"), 5, "an instruction"),
        (entry("y = f32[] negate(x)"), 4, "an earlier instruction, found 'x'"),
        (entry("x = f32[] parameter(0)", "x = f32[] negate(x)"), 5, "a new name"),
        (entry("x = f32[] call(), to_apply=gone"), 4, "a computation, found 'gone'"),
        (entry("x = f32[] call(), to_apply=main"), 3, "does not call itself"),
        (entry("x = f32[] parameter(a)"), 4, "a parameter's number"),
        (entry("x = f32[] parameter(0), metadata={", "y = f32[] negate(x)"), 4, "brackets are closed"),
        (entry(), 3, "an instruction"),
        ("HloModule m", 1, "a computation"),
        (entry("x = " + "(" * 9999 + ")" * 9999 + " parameter(0)"), 4, f"limit of {MAX_NESTING}"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_an_error_has_the_line_and_what_was_expected(text, line, expected):
    with pytest.raises(ParseError, match=f"^line {line}: .*{re.escape(expected)}"):
        read_hlo(text)


def test_calls_past_the_limit_are_refused():
    def chain(length):
        calls = (f"f{k} {{ c = f32[] call(), to_apply=f{k - 1} }}\n" for k in range(1, length))
        return "f0 { c = f32[] constant(0) }\n" + "".join(calls)

    assert read_hlo(chain(MAX_CALL_DEPTH)).view().nodes
    with pytest.raises(ParseError, match="calls are nested deeper"):
        read_hlo(chain(5000))


def test_wherever_the_text_is_cut_there_is_a_warning_and_a_part_of_the_graph():
    whole = {(node.id, node.op, node.inputs) for node in read_hlo(samples.HLO).nodes}
    for end in range(samples.HLO.index("%b ="), len(samples.HLO.rstrip())):
        with pytest.warns(GraphWarning, match="truncated"):
            graph = read_hlo(samples.HLO[:end])
        graph.check()
        read = {(node.id, node.op, node.inputs) for node in graph.nodes if node.kind != "output"}
        assert read <= whole
        assert len(read) >= samples.HLO[:end].rpartition("\n")[0].count(" = ")


def test_reading_does_not_import_jax(tmp_path):
    (tmp_path / "m.hlo").write_text(samples.HLO)
    code = "import sys, graphviz_ext as gx; gx.load(sys.argv[1])[0].graph.view(); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code, tmp_path / "m.hlo"], check=True)


@pytest.mark.parametrize("stage", ["hlo", "compile"])
@pytest.mark.parametrize("program", [samples.control_flow, samples.sharded, programs.mlp_grad])
def test_the_quick_way_for_plain_lines_reads_what_the_general_way_does(program, stage):
    text = samples.text_of(program, stage)
    quick, general = read_hlo(text), read_hlo(text.replace("\n ", "\n\t"))  # No plain line has a tab.
    assert samples.essence(quick) == samples.essence(general)
    assert [node.text_line for node in quick.nodes] == [node.text_line for node in general.nodes]
