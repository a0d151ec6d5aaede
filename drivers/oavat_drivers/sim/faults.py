"""Faults that a site can inject into the ideal aircraft."""

from enum import StrEnum


class IdealFault(StrEnum):
    """The values are the names in a site's `faults`."""

    FROZEN_VIDEO = "frozen_video"
    FALLING_BATTERY = "falling_battery"
    """The charge also falls by `FAULT_DISCHARGE_PER_S`."""


FAULT_DISCHARGE_PER_S = 0.02
