"""The directory of sites and its settings file, which users also edit by hand."""

from __future__ import annotations

import os
import re
import secrets
import time
import tomllib
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import tomlkit

from stationcast.sites.config import MAX_SITE_COUNT, SITE_ID_PATTERN, Site, validate_config
from stationcast.utils.atomic_write import AtomicWriter, resolve_path
from stationcast.utils.errors import (
    InputError,
    InvalidOptionError,
    LimitExceededError,
    UnknownNameError,
    UnreadableFileError,
    WriteError,
    format_list,
)

SETTINGS_FORMAT = 1
SETTINGS_FILENAME = "stationcast.toml"
_DEFAULT_SETTINGS_TOML = f"""\
# The settings of `stationcast serve` and `stationcast refresh`. Changes need no restart.
# This file holds secrets: the consoles' keys, and where alerts are sent.
format = {SETTINGS_FORMAT}

# Names by which this server is reached, besides localhost and its own name and addresses.
allowed_hosts = []
"""


@dataclass(frozen=True)
class Settings:
    """The parsed settings file. An invalid site is in `site_errors`, so that it stops no other."""

    sites: dict[str, Site] = field(default_factory=dict)
    site_errors: dict[str, str] = field(default_factory=dict)
    allowed_hosts: tuple[str, ...] = ()

    def get_site(self, site_id: str) -> Site:
        if site_id in self.site_errors:
            raise InvalidOptionError(self.site_errors[site_id])
        if site_id not in self.sites:
            raise UnknownNameError(f"There is no site '{site_id}'.")
        return self.sites[site_id]


def _parse_settings(text: str) -> Settings:
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UnreadableFileError(f"{SETTINGS_FILENAME} is not valid TOML: {error}.") from None
    if document.get("format", SETTINGS_FORMAT) != SETTINGS_FORMAT:
        raise UnreadableFileError(
            f"{SETTINGS_FILENAME} is in a newer format than this release reads. "
            "Upgrade stationcast."
        )
    entries = document.get("sites", {})
    hosts = document.get("allowed_hosts", [])
    if unknown_keys := document.keys() - {"format", "sites", "allowed_hosts"}:
        raise UnreadableFileError(
            f"{SETTINGS_FILENAME} has settings that belong to no [sites.NAME]: "
            f"{format_list(unknown_keys)}."
        )
    if not (isinstance(entries, dict) and isinstance(hosts, list)):
        raise UnreadableFileError(
            f"In {SETTINGS_FILENAME}, each site is a [sites.NAME], and allowed_hosts is a list."
        )
    settings = Settings(allowed_hosts=tuple(str(host).lower() for host in hosts))
    for site_id, entry in entries.items():
        try:
            if not re.fullmatch(SITE_ID_PATTERN, site_id):
                raise InvalidOptionError(
                    "Its name must be up to 24 lower-case letters, digits and hyphens."
                )
            settings.sites[site_id] = validate_config(Site, entry)
        except InputError as error:
            settings.site_errors[site_id] = (
                f"[sites.{site_id}] in {SETTINGS_FILENAME} is wrong. {error}"
            )
    return settings


class SiteRepository:
    """Access to a directory of sites: the settings file, the token and each site's files."""

    def __init__(self, path: str | Path) -> None:
        self.path = resolve_path(path)
        self._settings_cache: tuple[str, Settings] = "", Settings()

    def initialize_directory(self) -> None:
        """Create the directory, settings file and token if absent, readable only by the owner."""
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            for name, text in (
                (SETTINGS_FILENAME, _DEFAULT_SETTINGS_TOML),
                (".token", secrets.token_urlsafe(24)),
            ):
                (self.path / name).touch(0o600)
                if not (self.path / name).stat().st_size:
                    (self.path / name).write_text(text, encoding="utf-8")
        except OSError as error:
            raise WriteError(f"Cannot keep sites in {self.path}: {error.strerror}.") from None

    @property
    def token(self) -> str:
        token = os.environ.get("STATIONCAST_TOKEN") or (self.path / ".token").read_text().strip()
        if len(token) < 16:
            raise InvalidOptionError("The token must have at least 16 characters.")
        return token

    def _read_settings_text(self) -> str:
        try:
            return (self.path / SETTINGS_FILENAME).read_text(encoding="utf-8-sig")
        except FileNotFoundError:
            raise UnreadableFileError(
                f"{self.path} has no {SETTINGS_FILENAME}. Serving the folder makes one."
            ) from None
        except (OSError, UnicodeError) as error:
            raise UnreadableFileError(
                f"Cannot read {SETTINGS_FILENAME} as UTF-8 text ({type(error).__name__})."
            ) from None

    def load_settings(self) -> Settings:
        """Return the file's current settings. They are cached until its text changes."""
        if (text := self._read_settings_text()) != self._settings_cache[0]:
            self._settings_cache = text, _parse_settings(text)
        return self._settings_cache[1]

    def ensure_site_directory(self, site_id: str) -> Path:
        """Return the site's directory, creating it if absent."""
        if not re.fullmatch(SITE_ID_PATTERN, site_id):
            raise UnknownNameError(f"There is no site '{site_id}'.")
        path = self.path / "sites" / site_id
        for directory in (path.parent, path, path / "uploads"):
            directory.mkdir(0o700, exist_ok=True)
        return path

    @contextmanager
    def _open_sites_table(self) -> Iterator[Any]:
        """Yield the locked TOML table of sites, then save it with comments and order intact."""
        with AtomicWriter() as writer:
            writer.acquire_lock(self.path / SETTINGS_FILENAME)
            self.load_settings()
            document = tomlkit.parse(self._read_settings_text())
            yield document.setdefault("sites", tomlkit.table(is_super_table=True))
            with writer.open_file(self.path / SETTINGS_FILENAME) as file:
                file.write(tomlkit.dumps(document).encode())

    def add_site(self, site: Site) -> str:
        """Add `site`, and return the id that is derived from its name."""
        ascii_name = unicodedata.normalize("NFKD", site.name).encode("ascii", "ignore").decode()
        stem = "-".join(re.findall(r"[a-z0-9]+", ascii_name.lower()))[:20].rstrip("-") or "site"
        with self._open_sites_table() as sites:
            if len(sites) >= MAX_SITE_COUNT:
                raise LimitExceededError(f"A folder holds at most {MAX_SITE_COUNT} sites.")
            candidate_ids = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
            site_id = next(
                candidate_id
                for candidate_id in candidate_ids
                if candidate_id not in sites and not (self.path / "sites" / candidate_id).exists()
            )
            sites[site_id] = site.model_dump(exclude_defaults=True)
        return site_id

    def update_site(self, site_id: str, get_changes: Callable[[Site], dict[str, Any]]) -> Site:
        """Apply the values that `get_changes` returns for the current site, under the file lock."""
        with self._open_sites_table() as sites:
            current_site = self.load_settings().get_site(site_id)
            old_values = current_site.model_dump(exclude_defaults=True)
            site = validate_config(Site, old_values | get_changes(current_site))
            new_values = site.model_dump(exclude_defaults=True)
            for key in old_values.keys() - new_values.keys():
                del sites[site_id][key]
            for key, value in new_values.items():
                if old_values.get(key) != value:
                    sites[site_id][key] = value
        return site

    def remove_site(self, site_id: str) -> Path:
        """Move the site's directory and settings under `removed`, and return the new path."""
        site_directory = self.ensure_site_directory(site_id)
        removed_directory = self.path / "removed"
        with self._open_sites_table() as sites:
            if site_id not in sites:
                raise UnknownNameError(f"There is no site '{site_id}'.")
            (site_directory / SETTINGS_FILENAME).write_text(
                tomlkit.dumps({"sites": {site_id: sites.pop(site_id)}}), "utf-8"
            )
        removed_directory.mkdir(0o700, exist_ok=True)
        return site_directory.rename(
            removed_directory / f"{site_id}-{time.strftime('%Y%m%d-%H%M%S')}"
        )
