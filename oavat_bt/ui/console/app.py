"""HTTP routes and access control of the console."""

import math
import secrets
from collections.abc import Awaitable, Callable
from typing import Literal

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from pydantic import BaseModel, Field

from oavat_bt.flight.flight_state import TARGET_ACTIONS
from oavat_bt.flight.loop import Flight
from oavat_bt.flight.operator_commands import NudgeDirection, OperatorAction, OperatorCommand, describe_error
from oavat_bt.flight.tick import FlightMetadata, Tick
from oavat_bt.ui.console.display import ConsoleDisplay
from oavat_bt.ui.console.event_routes import EVENTS_PATH, create_event_router
from oavat_bt.ui.overlay import list_selectable_candidates
from oavat_bt.ui.pages import render_page

MAX_BODY_BYTES = 4096
CLICK_TOLERANCE_RATIO = 0.15
"""Maximum distance of a click outside a box, relative to the box's size: the displayed image lags."""
SECURITY_HEADERS = {
    "Cache-Control": "no-store",
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
}


class CommandRequest(BaseModel):
    """The JSON body of an operator command, sent for a button, a key or a click in the video."""

    action: Literal[
        "hold",
        "resume",
        "return",
        "land",
        "nudge",
        "cut_motors",
        "designate",
        "undo_designation",
        "confirm",
        "reject",
    ]
    target: str | None = None
    place: tuple[float, float] | None = None
    """The clicked (x, y), normalised to [0, 1] from the top left of the image."""
    touch_radius: float = Field(default=0.0, ge=0.0, le=1.0)
    """The click also selects a box whose centre is this near, as a fraction of the image's width."""
    nudge: NudgeDirection | None = None
    confirmed: bool = False
    track_id: int | None = None


def create_app(
    flight: Flight,
    display: ConsoleDisplay,
    token: str,
    on_state_served: Callable[[bool], None],
    get_report: Callable[[], str] | None,
    event_token: str,
) -> FastAPI:
    """Create the console's application. Every request needs `token` and must not be cross-origin.

    `on_state_served` is called for each `/state` response, with whether it reported the flight as over.
    `get_report` returns the HTML that `/report` serves after the flight. `event_token` authorises only
    `/events/`, so that a sensor can neither steer the drone nor watch its video.
    """
    app = FastAPI(openapi_url=None)
    app.include_router(create_event_router(flight))

    @app.middleware("http")
    async def authorise_request(
        request: Request, call_next: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        own_origin = f"http://{request.headers.get('host')}"
        is_event = request.scope["path"].startswith(EVENTS_PATH)
        if request.headers.get("origin", own_origin) != own_origin:
            response = _make_error_response(request, 403, "The console rejects cross-origin requests.")
        elif is_event:
            response = (
                await call_next(request)
                if _has_token(request, event_token) or _has_token(request, token)
                else _make_error_response(
                    request, 403, "Wrong token. Send this run's event token as `Authorization: Bearer TOKEN`."
                )
            )
        elif not _has_token(request, token):
            response = _make_error_response(
                request,
                403,
                "Wrong token. Open the whole address that this run of oavat printed, with its ?token= part.",
            )
        elif (
            request.method == "POST"
            and not 0 < int(request.headers.get("content-length", 0)) <= MAX_BODY_BYTES
        ):
            response = _make_error_response(
                request, 413, f"Content-Length must be from 1 to {MAX_BODY_BYTES} bytes."
            )
        else:
            response = await call_next(request)
        response.headers.update(SECURITY_HEADERS)
        return response

    @app.get("/")
    def get_page() -> HTMLResponse:
        return HTMLResponse(
            render_page("console.html", metadata=flight.metadata, has_report=bool(get_report))
        )

    @app.get("/state")
    def get_state() -> JSONResponse:
        console_state = display.get_state()
        on_state_served(console_state["over"])
        return JSONResponse(console_state)

    @app.get("/report")
    def get_report_page(request: Request) -> Response:
        if get_report is None or display.summary is None:
            return _make_error_response(
                request, 404, "A report exists only after a recorded flight has ended."
            )
        try:
            return HTMLResponse(get_report())
        except Exception as error:
            return _make_error_response(request, 500, f"The report failed ({describe_error(error)}).")

    @app.post("/order", status_code=204)
    async def post_operator_command(body: CommandRequest) -> None:
        """Runs on the event loop, so that a command never waits in the thread pool behind rendering."""
        action = OperatorAction(body.action)
        if display.summary is not None:
            raise HTTPException(409, "The flight is over.")
        if action in TARGET_ACTIONS:
            if body.target not in flight.metadata.targets:
                raise HTTPException(
                    422, f"`target` is {body.target!r}; expected one of {list(flight.metadata.targets)}."
                )
            pixel = (
                _find_clicked_detection_centre(flight.metadata, display.latest_tick, body)
                if action is OperatorAction.DESIGNATE
                else None
            )
            flight.submit_command(OperatorCommand(action, body.target, pixel, track_id=body.track_id))
        elif action is OperatorAction.NUDGE and body.nudge is None:
            raise HTTPException(422, "The action 'nudge' needs a direction in `nudge`.")
        elif action is OperatorAction.CUT_MOTORS and not body.confirmed:
            raise HTTPException(422, "The action 'cut_motors' needs `confirmed` to be true.")
        else:
            flight.submit_command(OperatorCommand(action, nudge=body.nudge))

    return app


def _has_token(request: Request, token: str) -> bool:
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    bearer_token = credentials.strip() if scheme.lower() == "bearer" else ""
    return secrets.compare_digest(request.query_params.get("token", bearer_token).encode(), token.encode())


def _make_error_response(request: Request, status_code: int, detail: str) -> Response:
    """Return `detail` as a page if a browser navigated to the URL, and otherwise as JSON."""
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(render_page("error.html", detail=detail), status_code)
    return JSONResponse({"detail": detail}, status_code)


def _find_clicked_detection_centre(
    metadata: FlightMetadata, tick: Tick | None, click: CommandRequest
) -> tuple[float, float]:
    """Return the centre in pixels of the clicked detection, or of the nearest one if several overlap."""
    if tick and click.place and (frame := tick.observation.frame):
        x, y = click.place[0] * frame.camera.width, click.place[1] * frame.camera.height
        centres = [
            box.centre
            for box in (each.box for each in list_selectable_candidates(metadata, tick, [click.target or ""]))
            if max(box.x - x, x - box.right, box.y - y, y - box.bottom) <= CLICK_TOLERANCE_RATIO * box.size
            or math.dist(box.centre, (x, y)) <= click.touch_radius * frame.camera.width
        ]
        if centres:
            return min(centres, key=lambda centre: math.dist(centre, (x, y)))
    raise HTTPException(422, "Nobody who can be this target is detected there. Tap inside a box.")
