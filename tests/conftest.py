"""Every test sees four CPU devices, so that sharded programs are real."""

import os

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

import jax.export  # JAX 0.7 does not import it by itself.

jax.config.update("jax_num_cpu_devices", 4)  # As the notebooks do, which JAX 0.7 refuses later if it is news.
