"""The schema of stationcast.toml, which also validates the web forms."""

from __future__ import annotations

import secrets
from typing import Annotated, Literal, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    model_validator,
)

from stationcast.data.kinds import KINDS
from stationcast.data.station import DEFAULT_STATION_NAME, Station
from stationcast.utils.errors import InvalidOptionError
from stationcast.utils.timezones import parse_timezone

SITE_ID_PATTERN = r"[a-z0-9][a-z0-9-]{0,23}"
MAX_SITE_COUNT = 500
AlertPreset = Literal["frost", "heat", "heavy rain", "wind", "silent"]
NonEmptyText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)
]


def _validate_timezone(text: str) -> str:
    if zone := parse_timezone(text, 0).zone:
        return zone
    if text.strip().upper() in ("UTC", "GMT"):
        return "UTC"
    raise ValueError("give a zone's name, such as Europe/Berlin, and not an offset")


def generate_console_key() -> str:
    """Generate an 80-bit key, in lower case because it is typed into a console by hand."""
    return "".join(secrets.choice("abcdefghijkmnpqrstuvwxyz23456789") for _ in range(16))


class _StrictModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FileOptions(_StrictModel):
    """How to read a file. The names are those of `read`'s options."""

    timezone: NonEmptyText | None = None  # of times that state none, where it is not the site's
    station: NonEmptyText | None = None
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    encoding: NonEmptyText | None = None
    columns: dict[str, NonEmptyText] = {}


class UploadedFile(FileOptions):
    # Relative to the site's uploads directory.
    name: Annotated[str, StringConstraints(pattern=r"^\w[\w .()-]{0,120}$")]


class WatchedFile(FileOptions):
    path: NonEmptyText


class Alert(_StrictModel):
    preset: AlertPreset | None = None
    event: NonEmptyText | None = None
    chance: float = Field(30, gt=0, le=100)  # per cent

    @property
    def name(self) -> str:
        return "silent station" if self.preset == "silent" else self.preset or self.event or ""

    @model_validator(mode="after")
    def _validate_preset_or_event(self) -> Alert:
        if (self.preset is None) == (self.event is None):
            raise ValueError("an alert has either a preset or an event")
        return self


class Site(_StrictModel):
    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=80)]
    timezone: Annotated[str, AfterValidator(_validate_timezone)]
    latitude: float | None = Field(None, ge=-90, le=90)
    longitude: float | None = Field(None, ge=-180, le=180)
    elevation: float | None = Field(None, ge=-450, le=9000)
    units: Literal["metric", "imperial"] = "metric"
    wind_unit: Literal["km/h", "m/s", "mph", "kn"] | None = None
    guidance: Annotated[str, StringConstraints(pattern=r"^(open-meteo(:[a-z0-9_, ]+)?)?$")] = ""
    public: bool = False
    console_key: Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9]{16,64}$")] | None = Field(
        None, repr=False
    )
    questions: list[NonEmptyText] = Field([], max_length=20)
    notify: list[NonEmptyText] = Field([], max_length=10, repr=False)
    alerts: list[Alert] = Field([], max_length=20)
    files: list[UploadedFile] = Field([], max_length=500)
    watch: WatchedFile | None = None

    @model_validator(mode="after")
    def _validate_location(self) -> Site:
        if (self.latitude is None) != (self.longitude is None):
            raise ValueError("a location needs both a latitude and a longitude")
        if self.guidance and self.latitude is None:
            raise ValueError("guidance needs the site's latitude and longitude")
        return self

    @property
    def station(self) -> Station:
        return Station(
            DEFAULT_STATION_NAME, self.latitude, self.longitude, self.elevation, self.timezone
        )

    @property
    def unit_system(self) -> dict[str, str]:
        """The display unit of each kind of variable."""
        units_by_kind = {name: getattr(traits, self.units) for name, traits in KINDS.items()}
        wind_unit = self.wind_unit or ("km/h" if self.units == "metric" else "mph")
        return units_by_kind | {"wind_speed": wind_unit, "wind_gust": wind_unit}


ConfigT = TypeVar("ConfigT", bound=BaseModel)


def validate_config(config_class: type[ConfigT], data: object) -> ConfigT:
    """Validate `data` as `config_class`. The error omits values, which may be secrets."""
    try:
        return config_class.model_validate(data)
    except ValidationError as error:
        field_errors = (
            (".".join(map(str, detail["loc"])), detail["msg"].removeprefix("Value error, "))
            for detail in error.errors()
        )
        text = "; ".join(
            f"{field_path}: {message}" if field_path else message
            for field_path, message in field_errors
        )
        raise InvalidOptionError(f"{text[:1].upper()}{text[1:].rstrip('.')}.") from None
