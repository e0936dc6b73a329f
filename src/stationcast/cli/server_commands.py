"""The `serve` and `refresh` commands, which need the web extra."""

from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import typer

from stationcast.cli.console import print_lines, print_to_stderr
from stationcast.utils.errors import UnavailableError, format_list

_WEB_EXTRA_MODULES = ("apprise", "fastapi", "pydantic", "python_multipart", "tomlkit", "uvicorn")


def _require_web_extra() -> None:
    if missing_modules := [name for name in _WEB_EXTRA_MODULES if not find_spec(name)]:
        raise UnavailableError(
            f"Sites need {format_list(missing_modules)}. Install the project with its web "
            "extra, as in: pip install '.[web]'"
        )


def run_serve_command(directory: Path, host: str, port: int) -> None:
    _require_web_extra()
    from stationcast.sites.repository import SiteRepository
    from stationcast.web import app

    repository = SiteRepository(directory)

    def print_address(address: str) -> None:
        print_to_stderr(f"Serving the sites in {repository.path}. Ctrl-C stops it. Open:")
        print(address, flush=True)

    with suppress(KeyboardInterrupt):
        app.run_server(repository, host, port, print_address)


def run_refresh_command(directory: Path, sites: str | None) -> None:
    _require_web_extra()
    from stationcast.sites.refresh import format_toml_option, refresh_sites
    from stationcast.sites.repository import SiteRepository

    has_failure = False
    for name, problems in refresh_sites(
        SiteRepository(directory), sites.split(",") if sites else ()
    ):
        has_failure |= bool(problems)
        print_to_stderr(
            *(f"{name}: {note.format_message(format_toml_option)}" for note in problems)
        )
        print_lines(f"{name}: {'see above' if problems else 'up to date'}")
    if has_failure:
        raise typer.Exit(1)
