"""The numbers that identify the appearance of simulated people and cars."""

from typing import Annotated

from pydantic import Field

RESERVED_FIGURE_ID_COUNT = 1000
"""Figure IDs below this value are used only when the options name them, never for a bystander."""
FigureId = Annotated[int, Field(ge=0, lt=RESERVED_FIGURE_ID_COUNT)]
