"""The options of a mission's `targets` block."""

from typing import Annotated, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    model_validator,
)

from oavat_drivers.options import InputPath, Options
from oavat_skills.skill import TargetName, ensure_list

MIN_BOX_SIZE_PX = 3
HEIGHT_RANGES_M = {
    "person": (0.5, 2.4),
    "bicycle": (0.0, 2.2),
    "motorcycle": (0.0, 2.2),
    "car": (0.0, 3.0),
    "truck": (0.0, 5.0),
    "bus": (0.0, 5.0),
    "horse": (0.0, 3.0),
    "cow": (0.0, 2.2),
    "sheep": (0.0, 1.5),
    "dog": (0.0, 1.2),
    "cat": (0.0, 0.6),
}
"""Plausible heights by class. A height that is too large overestimates range, and defeats the standoff."""
DEFAULT_HEIGHT_RANGE_M = (0.0, 15.0)


def check_target_height(height: float | None, kind: str | None) -> None:
    """Raise ValueError if `height`, in metres, is implausible for the class `kind`."""
    min_height, max_height = HEIGHT_RANGES_M.get((kind or "").lower(), DEFAULT_HEIGHT_RANGE_M)
    if height is not None and not min_height <= height <= max_height:
        expected = f"{min_height:g} to {max_height:g}" if min_height else f"at most {max_height:g}"
        raise ValueError(
            f"`height` is {height:g} m; expected {expected} m for a {kind or 'target'}. "
            "Give it in metres, not in centimetres, feet or inches."
        )


class TargetOptions(Options):
    """A person or object to find. With no `reference`, `box` or `any`, the operator must pick it."""

    model_config = ConfigDict(populate_by_name=True)

    reference: Annotated[
        tuple[InputPath, ...], BeforeValidator(ensure_list, json_schema_input_type=str | list[str])
    ] = ()
    """One or more photos, a short video, or a file from `oavat enroll`."""
    pick: PositiveInt | None = None
    """Selects one of several people in the photo, as numbered by `oavat enroll`."""
    box: tuple[float, float, PositiveFloat, PositiveFloat] | None = None
    """`[x, y, w, h]` in pixels of the first frame, instead of a photo."""
    kind: str | None = None
    """The detector's class name, such as `person` or `car`. By default, detected in the photo."""
    height: PositiveFloat | None = None
    """Real height in metres, used to estimate range. By default, the typical height of its class."""
    present: bool = False
    """The target is known to be in view at the start, so the best match is taken even if it is a weak one."""
    classes: Annotated[
        tuple[str, ...], BeforeValidator(ensure_list, json_schema_input_type=str | list[str])
    ] = Field(default=(), alias="any", min_length=1)
    """Makes this a class target, which needs no photo: any object of these classes, such as `person`."""
    excluded_targets: Annotated[
        tuple[TargetName, ...], BeforeValidator(ensure_list, json_schema_input_type=str | list[str])
    ] = Field(default=(), alias="except")
    """Other targets that never count as this class target, such as a guard who has a photo."""

    @model_validator(mode="after")
    def _check_class_target(self, info: ValidationInfo) -> Self:
        if self.excluded_targets and not self.classes:
            raise ValueError("`except` needs `any`, the classes from which it excludes targets")
        for option in ("reference", "pick", "box", "kind", "height"):
            if self.classes and getattr(self, option):
                raise ValueError(f"`any` matches whole classes, so it cannot be combined with `{option}`")
        for name in self.excluded_targets:
            if name in (info.context or {}).get("class_targets", ()):
                raise ValueError(f"`except` names '{name}', which has `any`; expected one individual")
        return self

    @model_validator(mode="after")
    def _check_box_size(self) -> Self:
        if self.box and min(self.box[2:]) < MIN_BOX_SIZE_PX:
            raise ValueError(
                f"`box` is {self.box[2]:g}x{self.box[3]:g}; expected at least {MIN_BOX_SIZE_PX} pixels a side"
            )
        return self

    @model_validator(mode="after")
    def _check_height(self) -> Self:
        # With neither a class nor a photo, the box or the operator's selection may be a person.
        may_be_person = not (self.kind or self.reference)
        is_too_tall = (self.height or 0.0) > HEIGHT_RANGES_M["person"][1]
        check_target_height(self.height, "person" if may_be_person and is_too_tall else self.kind)
        return self
