"""A command's arguments, as a workflow request plus the options that only the CLI has."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stationcast.api.request import WorkflowRequest
from stationcast.cli.options import READ_OPTIONS, parse_option_value


@dataclass(frozen=True)
class CommandRequest(WorkflowRequest):
    """A workflow request with the CLI's own options, which `cli.options` describes."""

    # forecast, backtest and clean
    paths: int | None = None
    details: bool = False
    by: str | None = None
    fill: str = "auto"

    # explore
    lags: int | None = None
    adf_lags: int | None = None
    no_trend: bool = False
    plain: bool = False

    # Outputs
    table: str | None = None
    out: Path | None = None
    report: Path | None = None
    save: Path | None = None

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> CommandRequest:
        """Build a request from Typer's `arguments`, in which an omitted option is None."""
        values = {
            name: parse_option_value(name, value)
            for name, value in arguments.items()
            if value is not None
        }
        read_options = {name: values.pop(name) for name in READ_OPTIONS if name in values}
        return cls(
            read_options=read_options,
            verify=not values.pop("no_verify", False),
            saves_model="save" in values,
            writes_report="report" in values,
            **values,
        )
