"""`oavat portrait`: render a reference photo of a simulated figure."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, BadParameter, Option

from oavat_bt.cli.parameters import SeedOption
from oavat_bt.cli.terminal import stdout
from oavat_models.files import write_file

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png")


def write_portrait(
    figure_id: Annotated[
        int,
        Argument(
            min=0, metavar="NUMBER", help="Figure id, as in the sim driver's `lead` and `others` options."
        ),
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE", help="A new .jpg or .png file. By default, KIND-NUMBER.jpg.")
    ] = None,
    kind: Annotated[Literal["person", "car"], Option(help="Cars drive in the `road` world.")] = "person",
    seed: SeedOption = 0,
) -> None:
    """Render a reference photo of a simulated person or car."""
    import cv2

    from oavat_drivers.sim.figure_ids import RESERVED_FIGURE_ID_COUNT
    from oavat_drivers.simulation.portrait import render_portrait

    out = out or Path(f"{kind}-{figure_id}.jpg")
    if figure_id >= RESERVED_FIGURE_ID_COUNT:
        raise BadParameter(
            f"got {figure_id}; expected a figure id from 0 to {RESERVED_FIGURE_ID_COUNT - 1}",
            param_hint="NUMBER",
        )
    if out.suffix.lower() not in PHOTO_SUFFIXES:
        raise BadParameter(f"'{out}' does not end in {' or '.join(PHOTO_SUFFIXES)}", param_hint="--out")
    if out.exists():
        raise BadParameter(f"'{out}' already exists. Remove it or choose another name.", param_hint="--out")
    _, encoded = cv2.imencode(
        out.suffix, cv2.cvtColor(render_portrait(kind, figure_id, seed), cv2.COLOR_RGB2BGR)
    )
    write_file(out, encoded.tobytes())
    stdout.print(f"Wrote {out}")
