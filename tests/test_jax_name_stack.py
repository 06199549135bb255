import jax

from graphviz_ext._jax.name_stack import prepend_scope, take_scopes


def test_a_scope_goes_in_front_and_comes_out_again():
    info = jax.make_jaxpr(jax.grad(jax.named_scope("inner")(jax.lax.sin)))(1.0).eqns[0].source_info
    marked = prepend_scope(info, "mark")
    assert str(marked.name_stack) == "mark/jvp(inner)"
    plain, taken = take_scopes(marked, lambda name: name == "mark")
    assert (str(plain.name_stack), taken) == ("jvp(inner)", ["mark"])
