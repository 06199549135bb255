import gc

import pytest

from graphviz_ext.model import Error, Frame, Graph, Node, Port, Region, Type, in_bulk, library_of, user_frame


@pytest.mark.parametrize(
    ("text", "dtype", "shape", "nbytes"),
    [
        ("f32[16,32]", "f32", (16, 32), 2048),
        ("bf16[]", "bf16", (), 2),
        ("bool[3]", "bool", (3,), 3),
        ("s4[3]", "s4", (3,), 2),
        ("f8_e4m3fn[4]", "f8_e4m3fn", (4,), 4),
        ("f32[8@x,4@(y,z)]", "f32", (8, 4), 128),
        ("f32[max(a, b),4]", "f32", ("max(a, b)", 4), None),
        ("Ref<smem>{i32[2]}", "i32", (2,), 8),
        ("key<fry>[2]", "key<fry>", (2,), None),
        ("(f32[2], (s32[], pred[4]))", None, None, 16),
        ("token", None, None, None),
    ],
)
def test_types(text, dtype, shape, nbytes):
    assert (Type(text).dtype, Type(text).shape, Type(text).nbytes) == (dtype, shape, nbytes)


@pytest.mark.parametrize(
    ("file", "library"),
    [
        ("/env/lib/python3.11/site-packages/flax/linen/module.py", "flax"),
        ("C:\\env\\Lib\\site-packages\\optax\\_src\\base.py", "optax"),
        ("/src/jax/_src/core.py", "jax"),
        ("/home/me/jax/model.py", None),
        ("<ipython-input-1>", None),
    ],
)
def test_whose_code_a_file_is(file, library):
    assert library_of(file) == library


def test_an_installed_program_counts_as_the_users():
    own, installed, flax = (Frame("f.py", 1, "f", library=name) for name in (None, "maxtext", "flax"))
    assert user_frame([own, installed, flax]) is own
    assert user_frame([installed, flax]) is installed
    assert user_frame([flax]) is flax


def test_find_takes_all_of_its_conditions():
    a = Node("a", "op", "add", "r", source=Frame("f.py", 3, "f"))
    b = Node("b", "op", "add", "r", inputs=(Port("a"),))
    graph = Graph("g", "jaxpr", [a, b], [Region("r")])
    assert (graph.find(op="add"), graph.find(op="add", line=3), graph.find(op="mul", line=3)) == (
        [a, b],
        [a],
        [],
    )
    assert graph.users(a) == [b]


def test_check_finds_an_id_that_leads_nowhere():
    graph = Graph("g", "hlo", [Node("a", "op", "add", "r", inputs=(Port("gone"),))], [Region("r")])
    with pytest.raises(Error, match="'gone'"):
        graph.check()


def test_the_collector_is_back_after_an_error():
    with pytest.raises(ValueError), in_bulk():
        assert not gc.isenabled()
        raise ValueError
    assert gc.isenabled()
