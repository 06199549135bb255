import jax
import pytest

import graphviz_ext as gx
from graphviz_ext._jax.context import current_context, past_persistent_cache, use_context
from graphviz_ext.model import GraphWarning
from tests.libraries import enable_x64


def test_flags_and_mesh_come_back_for_one_block():
    mesh = jax.make_mesh((4,), ("d",), axis_types=(jax.sharding.AxisType.Explicit,))
    with enable_x64(True), jax.set_mesh(mesh):
        context = current_context()
    before = current_context()
    with use_context(context):
        assert jax.numpy.ones(1).dtype == "float64" and jax.sharding.get_abstract_mesh().shape == {"d": 4}
    assert current_context() == before != context


def test_past_persistent_cache_changes_nothing_for_good():
    before = dict(jax.config.values)
    with past_persistent_cache():
        assert jax.config.jax_persistent_cache_min_compile_time_secs == float("inf")
        assert jax.config.jax_compilation_cache_include_metadata_in_key
    assert jax.config.values == before


def test_exploring_goes_on_when_the_flags_have_moved(monkeypatch):
    monkeypatch.delattr("jax._src.config.config_states")
    with pytest.warns(GraphWarning, match=f"JAX {jax.__version__}"):
        assert gx.explore(jax.lax.sin, 1.0)["compile"].error is None
