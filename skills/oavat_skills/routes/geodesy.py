"""Conversion between latitude and longitude (WGS 84) and the local frame."""

import math
from dataclasses import dataclass

from pydantic import Field, ValidationInfo

from oavat_drivers.contract import GeoPose
from oavat_drivers.geometry import Point, rotate_vector
from oavat_drivers.options import Options
from oavat_skills.limits import get_vehicle

MAX_LOCAL_DISTANCE_M = 100_000.0
"""Range limit of the local frame, which is a flat-Earth approximation."""


class LatLon(Options):
    """A geodetic position (WGS 84)."""

    lat: float = Field(ge=-90, le=90)
    """Degrees north."""
    lon: float = Field(ge=-180, le=180)
    """Degrees east."""


class Home(LatLon):
    """The takeoff position, which relates latitudes and longitudes to the local frame."""

    heading: float = Field(default=0.0, ge=-360, le=360)
    """Heading at takeoff, in degrees clockwise from true north. Required on a real aircraft."""


@dataclass
class GeoReference:
    """The `geo_reference` of the validation context. A plan or a GeoJSON file sets a missing `home`."""

    home: Home | None = None
    is_home_invalid: bool = False
    """True if the mission's `home` failed validation."""


class InvalidHomeError(ValueError):
    """A geodetic position cannot be converted because the mission's `home` is invalid."""


def geodetic_to_local(position: LatLon, info: ValidationInfo) -> Point:
    """Return `position` in the local frame: metres forward and left of the mission's home."""
    from pymap3d import geodetic2enu

    geo_reference: GeoReference = (info.context or {}).get("geo_reference", GeoReference())
    if geo_reference.is_home_invalid:
        raise InvalidHomeError("latitudes and longitudes need a valid `home`")
    home, vehicle = geo_reference.home, get_vehicle(info)
    if home is None or (vehicle and not vehicle.simulated and "heading" not in home.model_fields_set):
        raise ValueError(
            "latitudes and longitudes need the position and heading of the takeoff. "
            "Add `home: {lat: ..., lon: ..., heading: ...}` to the mission."
        )
    east, north, up = map(float, geodetic2enu(position.lat, position.lon, 0.0, home.lat, home.lon, 0.0))
    if math.hypot(east, north, up) > MAX_LOCAL_DISTANCE_M:
        if home.lat == home.lon == 0:
            raise ValueError(
                "the home position is latitude 0, longitude 0, which means that it was never set. "
                "Set it in the ground station, or give the mission `home: {lat: ..., lon: ...}`."
            )
        raise ValueError(
            f"latitude {position.lat:g}, longitude {position.lon:g} is over "
            f"{MAX_LOCAL_DISTANCE_M / 1000:g} km from home. Are the two swapped, or is a sign missing?"
        )
    return rotate_vector((north, -east), math.radians(home.heading))


def local_to_geodetic(point: Point, home: GeoPose) -> tuple[float, float]:
    """Return the latitude and longitude of a local point, in degrees rounded to about a millimetre."""
    from pymap3d import enu2geodetic

    north, west = rotate_vector(point, -math.radians(home.heading_deg))
    latitude, longitude, _ = enu2geodetic(-west, north, 0.0, home.latitude_deg, home.longitude_deg, 0.0)
    return round(float(latitude), 8), round(float(longitude), 8)
