"""The state that a refresh saves for the pages and the API, in the site's display units."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, TypeVar

from pydantic import AwareDatetime, BaseModel, Field, ValidationError

from stationcast.report.daily_summary import WeekSummary
from stationcast.utils.atomic_write import AtomicWriter


class Value(BaseModel):
    mean: float
    q10: float | None = Field(
        default=None, description="With q90, a range that should hold 8 times in 10"
    )
    q90: float | None = None
    chance: float | None = Field(default=None, description="Of any rain, from 0 to 1")


class Step(BaseModel):
    time: AwareDatetime = Field(description="An hour's end, or a day's start")
    values: dict[str, Value]


class Series(BaseModel):
    basis: Literal["station", "station and weather models", "weather models"]
    origin: AwareDatetime = Field(description="The last time that the forecast used")
    units: dict[str, str]
    steps: list[Step]
    credit: str = ""


class Answer(BaseModel):
    start: AwareDatetime
    end: AwareDatetime
    when: str
    words: str
    probability: float | None = None
    mean: float | None = None
    q10: float | None = None
    q90: float | None = None


class Question(BaseModel):
    event: str
    words: str
    unit: str = ""
    answers: list[Answer] = []
    problem: str = Field(default="", description="Why it cannot be answered")


class Episode(BaseModel):
    variable: str
    problem: str
    start: AwareDatetime
    end: AwareDatetime
    size: float
    unit: str
    ongoing: bool
    words: str


class Reading(BaseModel):
    time: AwareDatetime
    units: dict[str, str]
    values: dict[str, float] = Field(description="Rain is the day's total so far")


class Score(BaseModel):
    variable: str
    unit: str
    day: int = Field(description="1 for the first 24 hours after a forecast was issued")
    count: int
    error: float = Field(description="The mean absolute error of the median")
    held: float = Field(description="The share of readings in the 80% range")
    raw_error: float | None = Field(
        description="That of the weather models' mean, on the same cases"
    )


class Outcome(BaseModel):
    """A temperature forecast from about a day earlier, and the observed value."""

    time: AwareDatetime
    median: float
    q10: float
    q90: float
    raw: float | None
    observed: float | None


class TrackRecord(BaseModel):
    since: AwareDatetime | None = None
    forecasts: int = 0
    scores: list[Score] = []
    outcomes: list[Outcome] = []


class HoldoutSummary(BaseModel):
    """The verdict of a backtest on the site's latest readings."""

    heading: str
    header: list[str]
    lines: list[list[str]]


class Snapshot(BaseModel):
    made: AwareDatetime
    step: int
    readings: int  # the number of steps with a reading
    readings_needed: int
    latest: Reading | None = None
    past: list[Reading] = []
    hours: Series | None = None
    days: Series | None = None
    week: WeekSummary | None = None
    tonight: dict[str, Question] = {}
    questions: list[Question] = []
    health: list[Episode] = []
    track: TrackRecord = TrackRecord()
    trial: HoldoutSummary | None = None
    guidance_failed: bool = False
    idle_alerts: list[str] = []  # why each cannot work
    # These three are for the owner alone, since they may name files.
    remarks: list[str] = []
    doubts: list[str] = []  # ambiguities in the readings
    changes: list[str] = []  # every change to the readings, with its reason

    @property
    def forecast(self) -> Series | None:
        return self.hours or self.days


class Status(BaseModel):
    """The progress or result of a site's last refresh."""

    state: Literal["working", "done", "failed"]
    message: str = ""
    time: float


StateT = TypeVar("StateT", Snapshot, Status)


def load_state(state_class: type[StateT], site_directory: Path) -> StateT | None:
    """Load a saved state. Return None if it is absent or from another release's schema."""
    try:
        return state_class.model_validate_json(
            (site_directory / f"{state_class.__name__.lower()}.json").read_bytes()
        )
    except (OSError, ValidationError):
        return None


def save_state(state: Snapshot | Status, site_directory: Path) -> None:
    with (
        AtomicWriter() as writer,
        writer.open_file(site_directory / f"{type(state).__name__.lower()}.json") as file,
    ):
        file.write(state.model_dump_json().encode())
