"""How a device's memory runs out."""

from ...pipeline import Device

_SHARE_THAT_JAX_TAKES = 0.75


def beyond_jaxs_share(device: Device | None, needed: int) -> str:
    """A warning, if so many bytes fit the card but not the part of it that JAX takes."""
    if device is None or not _SHARE_THAT_JAX_TAKES * (device.memory or 0) < needed <= (device.memory or 0):
        return ""
    return f"more than the {_SHARE_THAT_JAX_TAKES:.0%} that JAX takes unless XLA_PYTHON_CLIENT_MEM_FRACTION is raised"


def is_out_of_memory(error: BaseException | None) -> bool:
    """Whether XLA raised it for want of memory. JAX passes some of XLA's errors on as a ``ValueError``."""
    text = str(error) if isinstance(error, RuntimeError | ValueError) else ""
    return "RESOURCE_EXHAUSTED" in text or (
        type(error).__module__.startswith("jax") and "Out of memory" in text
    )
