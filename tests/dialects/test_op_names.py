import pytest

from graphviz_ext.dialects.op_names import NOWHERE, merged_names, place_of, primitives_of


@pytest.mark.parametrize(
    ("op_name", "names"),
    [
        ("jit(f)/jvp(a/b)/add", ["jit(f)/jvp(a/b)/add"]),
        ("f/add;g/mul", ["f/add", "g/mul"]),
        ("f/(jvp()/psum:transpose(jvp(a:b))/pmax)", ["f/jvp()/psum", "f/transpose(jvp(a:b))/pmax"]),
        ("f/(g/(a:b[0:3]):c)", ["f/g/a", "f/g/b[0:3]", "f/c"]),
        ("(f/a:g/b)", ["f/a", "g/b"]),
    ],
)
def test_merged_names_come_apart(op_name, names):
    assert list(merged_names(op_name)) == names


def test_a_combined_collective_is_placed_with_its_first_part():
    place = place_of("jit(f)/(transpose(jvp(Net))/Dense_0/psum:jvp(Net)/pmax)", NOWHERE)
    assert (place.scope, place.transforms) == (("Net", "Dense_0"), ("transpose", "jvp"))


def test_primitives_lose_their_parameters():
    assert primitives_of("f/psum[axes=('a/b',)];psum/add") == ["psum", "add"]


@pytest.mark.parametrize(
    ("op_name", "scope", "transforms"),
    [
        ("jit(f)/transpose(jvp(jit(_take)))", (), ("transpose", "jvp")),
        ("jit(f)/jvp(Net)/Embed_0/jit(_take)", ("Net", "Embed_0"), ("jvp",)),
        ("jit(f)/vmap(Net)", ("Net",), ("vmap",)),
    ],
)
def test_a_name_that_ends_in_no_primitive_keeps_its_last_part(op_name, scope, transforms):
    assert place_of(op_name, NOWHERE)[2:] == (scope, transforms)
