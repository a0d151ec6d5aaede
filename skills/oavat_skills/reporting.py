"""The `notify` and `snapshot` skills. They emit an event, and the flight loop performs the I/O."""

import re
from typing import Annotated, ClassVar, TypeVar
from urllib.parse import urlsplit

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from pydantic import AfterValidator, Field, PlainSerializer, ValidationInfo

from oavat_drivers.video.urls import redact_url
from oavat_skills.context import Context, Event
from oavat_skills.individuals import HandledIndividuals, Individual
from oavat_skills.matches import find_match, sort_by_preference
from oavat_skills.placeholders import BUILT_IN_FIELDS, PLACEHOLDER_PATTERN, check_placeholder, format_message
from oavat_skills.skill import ObservingSkill, SkillOptions, TargetName


def _validate_webhook_url(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0 or " " in url:
        # The URL is omitted from the message because it may contain a secret.
        raise ValueError("expected a URL that starts with http:// or https://")
    return url


def _validate_label(label: str) -> str:
    if not re.fullmatch(r"\w[\w -]{0,59}", label):
        raise ValueError(
            f"{label[:80]!r} cannot be part of a file's name. Use up to 60 letters, digits, spaces, - and _."
        )
    return label


def _validate_message(message: str, info: ValidationInfo) -> str:
    for placeholder in PLACEHOLDER_PATTERN.finditer(message):
        check_placeholder(placeholder, BUILT_IN_FIELDS | (info.context or {}).get("events", {}))
    return message


Webhook = Annotated[str, AfterValidator(_validate_webhook_url), PlainSerializer(redact_url, when_used="json")]
"""An HTTP(S) URL. Its path is usually a secret, so only its scheme, host and port are serialised."""


class ReportOptions(SkillOptions):
    """Base class of the options of skills that report on an individual, if there is one."""

    target: TargetName | None = None
    """Whom to report on. By default, those who satisfied an earlier `seen`, `inside` or `follow`."""
    once: bool | None = None
    """Report each individual only once in a flight. By default, true for a class target."""


ReportOptionsT = TypeVar("ReportOptionsT", bound=ReportOptions)


class ReportSkill(ObservingSkill[ReportOptionsT]):
    """Finds the individuals to report on, and remembers those that it has reported."""

    def __init__(self, name: str, context: Context, options: ReportOptionsT) -> None:
        super().__init__(name, context, options)
        self.handled_individuals = HandledIndividuals()

    def observe(self) -> None:
        self.handled_individuals.update(self.context.list_all_individuals(), self.context.time)

    def take_subjects(self) -> list[Individual | None]:
        """Return one item for each report that is due. It is None for a report on nobody."""
        if not (individuals := self._find_individuals()):
            return [None]
        subjects: list[Individual | None] = []
        for individual in individuals:
            is_limited = individual.is_class_member if self.options.once is None else self.options.once
            if not (is_limited and individual in self.handled_individuals):
                self.handled_individuals.add_individual(individual, self.context.time)
                subjects.append(individual)
        return subjects

    def _find_individuals(self) -> list[Individual]:
        """Return the latest observation of each individual of the match, or else of `target`."""
        context, target = self.context, self.options.target
        if (match := find_match(self, [target] if target else (), stop_at_motion=not target)) is None:
            return sort_by_preference(context, context.list_individuals(target))[:1] if target else []
        return [context.get_latest_observation(individual) for individual in match.individuals]

    def emit_snapshot(self, label: str, individual: Individual | None) -> None:
        name = f"{label}-track-{individual.track_id}" if individual and individual.is_class_member else label
        self.context.events.append(
            Event("snapshot", f"Took a snapshot: {name}", {"name": name}, track=individual)
        )


class NotifyOptions(ReportOptions):
    """Send the operator a message. Succeeds immediately; the flight never waits for the webhook."""

    shorthand: ClassVar = "message"

    message: Annotated[str, AfterValidator(_validate_message)] = Field(min_length=1)
    """Text for the terminal, the console and the record. It may contain values such as `$track.position`."""
    webhook: Webhook | None = Field(default=None, repr=False)
    """A URL that also receives the message, as a JSON POST."""
    snapshot: bool | None = None
    """Save the camera image, and send it to the webhook. By default, true with `target` or a class target."""

    @classmethod
    def is_literal_option(cls, key: str) -> bool:
        return key == "message"

    def build(self, context: Context) -> Behaviour:
        return Notify("notify", context, self)


class Notify(ReportSkill[NotifyOptions]):
    """Emits one `notify` event, or one for each individual who has not been reported."""

    def update(self) -> Status:
        options = self.options
        for individual in self.take_subjects():
            has_snapshot = options.snapshot
            if has_snapshot is None:
                has_snapshot = bool(options.target or (individual and individual.is_class_member))
            has_snapshot &= self.context.observation.frame is not None
            message = format_message(options.message, self.context, individual)
            self.context.events.append(
                Event("notify", message, {}, options.webhook, individual, has_snapshot)
            )
            if has_snapshot:
                self.emit_snapshot("alert", individual)
        return Status.SUCCESS


class SnapshotOptions(ReportOptions):
    """Save the camera image in the flight's directory. Waits for the first frame if necessary."""

    shorthand: ClassVar = "label"

    label: Annotated[str, AfterValidator(_validate_label)] = "snapshot"
    """Part of the file name."""

    def build(self, context: Context) -> Behaviour:
        return Snapshot("snapshot", context, self)


class Snapshot(ReportSkill[SnapshotOptions]):
    """Emits its `snapshot` events as soon as a frame is available."""

    def update(self) -> Status:
        if self.context.observation.frame is None:
            return Status.RUNNING
        for individual in self.take_subjects():
            self.emit_snapshot(self.options.label, individual)
        return Status.SUCCESS
