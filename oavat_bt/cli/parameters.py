"""Arguments and options shared by several commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

MissionArgument = Annotated[Path, Argument(metavar="MISSION", help="A mission's YAML file.")]
DriverOption = Annotated[
    str | None, Option("--driver", metavar="NAME", help="Use this driver instead of the mission's.")
]
OverridesOption = Annotated[
    list[str] | None,
    Option(
        "--set", metavar="KEY=VALUE", help="Override a setting, such as safety.top_speed=0.8. Repeatable."
    ),
]
OutputDirectoryOption = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="Output directory. An earlier run is never overwritten. [default: a new one in runs/]",
    ),
]
SeedOption = Annotated[int, Option(min=0, metavar="N", help="Random seed of the simulator.")]
YesOption = Annotated[
    bool, Option("--yes", "-y", help="Skip the confirmation before a real aircraft takes off.")
]
PresentOption = Annotated[
    bool, Option("--present", help="The target is in view from the start, so take the best match.")
]
