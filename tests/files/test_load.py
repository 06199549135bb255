import gzip
import io
import re
import warnings
import zipfile

import jax
import jax.numpy as jnp
import pytest

import graphviz_ext as gx
from graphviz_ext.files import content
from tests import oracles, samples

pytestmark = pytest.mark.filterwarnings("error::graphviz_ext.model.GraphWarning")


def load(tmp_path, data, name="program.txt", **options):
    (tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return gx.load(tmp_path / name, **options)


def prefixed(text, prefix, other=""):
    return "".join(prefix.format(k=k) + line + other for k, line in enumerate(text.splitlines(True), 1))


VARIANTS = {
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "BOM": lambda text: "\ufeff" + text,
    "PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 without a mark": lambda text: text.encode("utf-16-be"),
    "UTF-32": lambda text: text.encode("utf-32"),
    "non-breaking spaces": lambda text: text.replace(" ", "\u00a0"),
    "non-breaking spaces in Latin-1": lambda text: text.replace("  ", "\u00a0 ").encode("latin-1"),
    "zero-width spaces": lambda text: text.replace("%", "\u200b%"),
    "tabs and trailing blanks": lambda text: text.replace("  ", "\t").replace("\n", "  \n"),
    "blank lines": lambda text: text.replace("\n", "\n\n"),
    "indented": lambda text: "    " + text.replace("\n", "\n    "),
    "no last newline": str.rstrip,
    "fence": lambda text: f'It fails (see "below):\n```python\nf(x)\n```\n```llvm\n{text}```\nWhy = this?\n',
    "title": lambda text: f"=== Dump of step {{3}} in /tmp/*.txt ===\n\n{text}",
    "title like a header": lambda text: f"HloModule dump:\n{text}",
    "title like a header, and prose": lambda text: f"HloModule jit_f\nwith level=2\n\n```\n{text}```\n",
    "shell prompt and signature": lambda text: f"$ cat module.txt\n{text}\nThanks, Ada\n",
    "quoted in a reply": lambda text: "".join(f"> {line}\n" for line in text.splitlines()),
    "HTML entities": lambda text: text.replace("<", "&lt;").replace(">", "&gt;"),
    "a string's repr": repr,
    "a cell's output": lambda text: f"In [3]: c.as_text()\nOut[3]: {text!r}\n",
    "a repr in a fence": lambda text: f">>> c.as_text()\n```\n{text!r}\n```\n",
    "grep's colours": lambda text: text.replace("f32", "\x1b[01;31m\x1b[Kf32\x1b[m\x1b[K"),
    "a log": lambda text: prefixed(
        text, "I1226 21:08:14.{k:06} 1402 dump.cc:88] ", "W1226 21:08:14.1 7 a.cc:1] slow\n"
    ),
    "a launcher's ranks": lambda text: prefixed(text, " 3: ", "12: step 4\n"),
    "ranks and a log": lambda text: prefixed(
        text, "[rank0]: 2026-01-02 03:04:{k:02} ", "[rank1]: 2026-01-02 03:04:05 }\n"
    ),
    "a pod's log": lambda text: prefixed(text, "2026-01-02T03:04:05.{k}Z "),
    "numbered lines": lambda text: prefixed(text, "{k:6}\t"),
    "smart quotes from Windows": lambda text: re.sub(r'"([^"]*)"', r"“\1”", text).encode("cp1252"),
    "UTF-16 cut inside its last character": lambda text: (text + " ").encode("utf-16")[:-1],
    "colours": lambda text: text.replace("%", "\x1b[1;34m%\x1b[0m"),
    "line comments": lambda text: '// a "note {\n' + text.replace("\n", " // x = y(\n"),
    "block comment": lambda text: (
        f"/* not\nHloModule this\n*/\n{text}" if "HloModule" in text else text + "/* a */"
    ),
    "hash comments": lambda text: "# made by hand\n" + text.replace("\n", "\n# and here\n"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "gzip in two members": lambda text: gzip.compress(text[:99].encode()) + gzip.compress(text[99:].encode()),
    "gzip of UTF-16": lambda text: gzip.compress(text.encode("utf-16")),
}


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("text", [samples.HLO, samples.MLIR], ids=["hlo", "mlir"])
def test_a_file_as_people_have_it_gives_the_graph_of_the_clean_one(tmp_path, text, variant):
    clean, changed = load(tmp_path, text), load(tmp_path, VARIANTS[variant](text), "other.doc")
    assert samples.essence(changed[0].graph) == samples.essence(clean[0].graph)
    assert changed.modules == ("sample",)
    assert all(
        node.name in changed[0].text.splitlines()[node.text_line - 1]
        for node in changed[0].graph.nodes
        if node.kind == "constant"
    )


def test_a_file_without_its_header(tmp_path):
    graph = load(tmp_path, samples.HLO.partition("\n")[2])[0].graph
    assert oracles.hlo_by_graph(graph) == oracles.hlo_by_jaxlib(samples.HLO)


def test_a_title_is_not_taken_for_a_missing_header(tmp_path):
    body = samples.HLO.partition("\n")[2]
    titled, bare = (load(tmp_path, f"{line}\n{body}") for line in ("HloModule dump:", "HloModule mine"))
    assert (titled.modules, bare.modules) == (("program",), ("mine",))
    assert oracles.hlo_by_graph(titled[0].graph) == oracles.hlo_by_jaxlib(samples.HLO)


def test_the_stage_is_named_for_how_far_the_compiler_had_come(tmp_path):
    for stage in ("lower", "hlo", "compile"):
        text = samples.text_of(samples.control_flow, stage)
        run = load(tmp_path, text)
        assert (run.stages, run[0].text) == ([stage], text)


def test_an_open_file_or_a_string(tmp_path):
    assert (
        gx.load(io.StringIO(samples.HLO)).name == gx.load(io.BytesIO(samples.MLIR.encode())).name == "sample"
    )
    with pytest.raises(gx.Error, match=r"io\.StringIO"):
        gx.load(samples.HLO)


@pytest.mark.parametrize("between", ["", "// -----\n", "\nAnd after the next pass:\n"])
@pytest.mark.parametrize("stage", ["lower", "compile"])
def test_a_file_with_several_modules_offers_them_all(tmp_path, stage, between):
    texts = [samples.text_of(program, stage) for program in (samples.sharded, samples.control_flow)]
    texts += [samples.HLO, samples.MLIR]
    run = load(tmp_path, "".join(text.rstrip() + "\n" + between for text in texts))
    assert run.modules == ("jit_f", "jit_f (2)", "sample", "sample (2)")
    assert run.module == "jit_f (2)"
    for index, text in enumerate(texts):
        assert samples.essence(run.open(index)[0].graph) == samples.essence(load(tmp_path, text)[0].graph)
    assert run.open("sample").stages == ["compile"]
    with pytest.raises(gx.Error, match=r"no module 'other'; the modules are jit_f, jit_f \(2\)"):
        run.open("other")


def test_bytecode_and_exports_give_the_graph_of_their_text(tmp_path):
    f, args = samples.control_flow()
    exported = jax.export.export(jax.jit(f))(*args)
    expected = oracles.mlir_by_jaxlib(exported.mlir_module())
    plain = io.BytesIO()
    oracles.parse_mlir(exported.mlir_module()).operation.write_bytecode(plain)
    for data in (plain.getvalue(), exported.mlir_module_serialized, gzip.compress(exported.serialize())):
        graph = load(tmp_path, data)[0].graph
        assert oracles.mlir_by_graph(graph) == expected
        assert graph.find(op="stablehlo.sine")[0].source.file == samples.__file__


def test_an_export_with_its_gradient_shows_the_function_itself(tmp_path):
    (size,) = jax.export.symbolic_shape("n")
    exported = jax.export.export(jax.jit(jnp.sin))(jax.ShapeDtypeStruct((size,), jnp.float32))
    graph = load(tmp_path, bytes(exported.serialize(vjp_order=1)))[0].graph
    assert graph.find(op="stablehlo.sine")[0].types == ("f32[?]",)
    assert not graph.find(op="stablehlo.cosine")


def test_a_truncated_file_shows_what_is_there(tmp_path):
    with pytest.warns(gx.GraphWarning, match=r"program\.txt is truncated"):
        run = load(tmp_path, samples.HLO[: samples.HLO.index("%total =") + 20])
    assert run[0].graph.find(op="while") and not run[0].graph.find(op="reduce")


def test_a_truncated_gzip_shows_what_is_there(tmp_path):
    packed = gzip.compress(samples.text_of(samples.control_flow, "compile").encode())
    with pytest.warns(gx.GraphWarning) as caught:
        run = load(tmp_path, packed[: len(packed) * 3 // 4])
    assert "gzip stream ends early" in str(caught[0].message)
    assert run[0].graph.find(op="parameter")


def zipped(name, text):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr(name, text)
    return data.getvalue()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", ":1: expected HLO .* found an empty file"),
        ("\n\nDear all,\n", ":3: expected HLO .* found 'Dear all,'"),
        ('{"nodes": []}', ":1: expected HLO"),
        (
            "A title\n\n" + samples.HLO.replace("add(%a, %b)", "add(%a, %c)"),
            ":8: expected the name of an earlier",
        ),
        (samples.HLO[samples.HLO.index("  %second =") :], ":5: expected an instruction"),
        (samples.MLIR.replace("tanh %arg0", "tanh %7"), ":25: expected a value that is defined"),
        (b"\x89PNG\r\n\x1a\n\0\0", ".* a picture"),
        (bytes(range(256)), ".* binary data"),
        (b"\x1f\x8b" + b"x" * 99, ": damaged gzip data"),
        (b"ML\xefR" + b"\x07" * 99, ": expected MLIR bytecode that this jaxlib can read"),
        (zipped("a.txt", "prose"), ": expected a folder with HLO"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_anything_else_gets_an_error_with_the_file_and_the_line(tmp_path, data, message):
    with pytest.raises(gx.Error, match=re.escape(str(tmp_path / "program.txt")) + message):
        load(tmp_path, data)


def test_what_is_no_file(tmp_path):
    with pytest.raises(gx.Error, match="gone: cannot be read: No such file"):
        gx.load(tmp_path / "gone")
    with pytest.raises(gx.Error, match="not int"):
        gx.load(3)


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lambda data: gzip.compress(gzip.compress(data))])
def test_a_file_past_the_limit_is_refused(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(content, "MAX_BYTES", 2 << 20)
    assert load(tmp_path, pack(samples.HLO.encode().ljust(2 << 20))).name == "sample"
    with pytest.raises(gx.Error, match="larger than the limit of 2 MiB"):
        load(tmp_path, pack(samples.HLO.encode().ljust((2 << 20) + 1)))


@pytest.mark.parametrize("path", samples.corpus("hlo") + samples.corpus("mlir"), ids=lambda path: path.name)
def test_a_corpus_file_opens_and_its_view_loses_no_node(path):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*truncated")
        graph = gx.load(path)[0].graph
    view = graph.view()
    assert {id for item in (*view.nodes, *view.edges) for id in item.members} == {n.id for n in graph.nodes}
