"""The HTTP route by which external events reach a flight."""

from fastapi import APIRouter, HTTPException, Request
from fastapi.concurrency import run_in_threadpool

from oavat_bt.errors import EventError, EventRateError, MissionEndedError, UnknownEventError
from oavat_bt.flight.loop import Flight
from oavat_skills.routes.input_files import parse_json

EVENTS_PATH = "/events/"
MAX_EVENT_BYTES = 4096
STATUS_CODES: dict[type[ValueError], int] = {
    UnknownEventError: 404,
    MissionEndedError: 409,
    EventError: 422,
    EventRateError: 429,
}


def create_event_router(flight: Flight) -> APIRouter:
    """Create the route `POST /events/TYPE`, whose body is the event's values as JSON, or is empty."""
    router = APIRouter()

    @router.post(EVENTS_PATH + "{event_type}", status_code=202)
    async def post_event(event_type: str, request: Request) -> dict[str, str]:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_EVENT_BYTES:
                raise HTTPException(413, f"The body is larger than the limit of {MAX_EVENT_BYTES} bytes.")
        try:
            # Validation runs off the event loop, which also serves the operator's commands.
            await run_in_threadpool(flight.submit_event, event_type, parse_json("The body", body or b"{}"))
        except ValueError as error:
            headers = {"Retry-After": "1"} if isinstance(error, EventRateError) else None
            raise HTTPException(STATUS_CODES.get(type(error), 400), str(error), headers) from None
        return {"detail": "Accepted."}

    return router
