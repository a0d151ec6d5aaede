"""The `models` section of a mission: which networks it runs, and on which device."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

Device = Literal["auto", "cpu", "cuda", "mps"]

PAPER_PRESET = {
    "detector": "yoloe-11l-seg.pt",
    "identity": "timm/vit_small_patch16_dinov3.lvd1689m",
    "method": {"views": "flipped"},
}
HISTOGRAM_IDENTITY_NAME = "colour"


class Method(BaseModel):
    """Ablation switches. Each disables a component or reverts it to the paper's formulation."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    views: Literal["distant", "flipped", "none"] = "distant"
    """Augmented views in a prototype: mirrored and downsampled to mimic distance, or the paper's flips."""
    update: Literal["gated", "ungated", "mean", "none"] = "gated"
    """Online prototype update: a moving average of verified crops or of all crops, or an unweighted mean."""
    kalman: Literal["adaptive", "fixed", "none"] = "adaptive"
    """Kalman measurement noise: scaled by the tracker's confidence, or constant. `none` is no filtering."""
    verify: bool = True
    """Whether identity must match in several frames to acquire a target, and is verified while tracking."""
    planner_box: bool = True
    """Whether the planner receives the target's predicted box as its goal."""


class ModelOptions(BaseModel):
    """`default`, `paper`, or a model for each role. No role ever falls back to another model."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    preset: Literal["default", "paper"] = "default"
    """The models for the roles that are omitted. `paper` also selects the paper's prototype formula."""
    detector: str = "facebook/detr-resnet-50"
    """A transformers detector, by hub name or directory, or ultralytics weights (`*.pt`)."""
    identity: str | None = None
    """Weights from `oavat train identity`, a DINO hub name or directory, or `colour`. Shipped if unset."""
    tracker: str | None = None
    """Weights from `oavat train tracker`, or an official ORTrack checkpoint. The shipped weights if unset."""
    segmenter: str = "facebook/sam2.1-hiera-tiny"
    """A SAM 2 video model, by hub name or directory, which redraws a target's box at each detection."""
    planner: str | None = None
    """Weights from `oavat train planner`. The shipped weights if unset."""
    ground: str | None = None
    """Weights from `oavat train ground`. The shipped weights if unset."""
    method: Method = Field(default_factory=Method)
    """Switches for ablation experiments. The defaults are the safest."""
    device: Device = "auto"
    """`cpu` runs OpenVINO; `cuda` and `mps` run torch. `auto` selects a GPU if one is available."""
    threads: PositiveInt | None = None
    """The maximum number of CPU threads for one network. By default, one for each core."""

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, data: Any) -> Any:
        if isinstance(data, str):
            data = {"preset": data}
        if isinstance(data, dict) and data.get("preset") == "paper":
            return PAPER_PRESET | data
        return data

    @field_validator("detector", "identity", "tracker", "segmenter", "planner", "ground")
    @classmethod
    def _resolve_path(cls, name: str | None, info: ValidationInfo) -> str | None:
        """Resolve a path against the validation context's `base_directory`. Hub names are unchanged."""
        if name is None:
            return None
        if not name.strip():
            raise ValueError(f"expected a model's name or path, got {name!r}")
        base_directory: Path = (info.context or {}).get("base_directory", Path())
        path = base_directory / Path(name).expanduser()
        if path.exists():
            return str(path.absolute())
        is_path = Path(name).is_absolute() or name.startswith((".", "~")) or name.endswith(".safetensors")
        if is_path or info.field_name in ("tracker", "planner", "ground"):
            raise ValueError(f"'{path}' does not exist")
        return name

    @model_validator(mode="after")
    def _require_explicit_paper_tracker(self) -> Self:
        if self.preset == "paper" and "tracker" not in self.model_fields_set:
            raise ValueError(
                "`preset: paper` requires `tracker`, because the paper's tracker is on no model hub. "
                "Download an official ORTrack checkpoint and write "
                "`models: {preset: paper, tracker: ORTrack_ep0300.pth.tar}`, "
                "or `tracker: null` for the shipped weights"
            )
        return self
