"""A device's two limits, and the chart that places each operation under them."""

from collections.abc import Mapping
from typing import NamedTuple

from ...model import Chart, Error, Series
from .totals import NodeCost

_MOST_POINTS = 200


class Device(NamedTuple):
    name: str
    flops: float
    """Peak FLOP/s."""
    bandwidth: float
    """Peak bytes/s to main memory."""

    def seconds(self, cost: NodeCost) -> float:
        return max((cost.flops or 0) / self.flops, (cost.bytes or 0) / self.bandwidth)


#: The makers' peaks for dense bfloat16, for one chip. The GPUs are the SXM models with the most memory.
DEVICES = (
    Device("H100", 989e12, 3.35e12),
    Device("H200", 989e12, 4.8e12),
    Device("A100", 312e12, 2.04e12),
    Device("TPU v4", 275e12, 1.23e12),
    Device("TPU v5e", 197e12, 0.82e12),
    Device("TPU v5p", 459e12, 2.46e12),
    Device("TPU v6e", 920e12, 1.64e12),
)


def device_of(given: str | tuple[float, float]) -> Device:
    match given:
        case str() if found := [known for known in DEVICES if known.name.lower() == given.lower()]:
            return found[0]
        case (int() | float() as flops, int() | float() as bandwidth) if flops > 0 and bandwidth > 0:
            return Device("the given device", flops, bandwidth)
    names = ", ".join(repr(known.name) for known in DEVICES)
    raise Error(f"device must be a pair (peak FLOP/s, bytes/s) or one of {names}, not {given!r}")


def roofline(device: Device, costs: Mapping[str, NodeCost]) -> Chart:
    """The roof, and on it the costliest operations, each at the best speed that its intensity allows."""
    costliest = sorted(costs, key=lambda id: -device.seconds(costs[id]))
    points = {id: intensity for id in costliest if (intensity := costs[id].intensity)}
    points = dict(list(points.items())[:_MOST_POINTS])
    ridge = device.flops / device.bandwidth
    corners = (min([ridge / 10, *points.values()]) / 2, ridge, max([ridge * 2, *points.values()]) * 2)

    def speeds(intensities: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(min(device.flops, intensity * device.bandwidth) for intensity in intensities)

    x = tuple(points.values())
    series = (
        Series("line", corners, speeds(corners), "roof"),
        Series("points", x, speeds(x), "operations", tuple(points)),
    )
    return Chart(
        f"Roofline of {device.name}", series, "FLOPs per byte", "at most, per second", "flops", log=True
    )
