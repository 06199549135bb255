"""Every test sees four CPU devices, so that sharded programs are real."""

import os

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

import jax.export  # noqa: F401  JAX 0.7 does not import it by itself.
