"""Routes for a site's readings: uploads, console setup and downloads."""

from __future__ import annotations

import io
import re
import shutil
import time
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, RedirectResponse, Response
from starlette.datastructures import FormData, UploadFile

from stationcast.data.flags import Flag
from stationcast.data.formatting import format_variable_title
from stationcast.io.export import write_table
from stationcast.sites.config import UploadedFile, validate_config
from stationcast.sites.database import open_database
from stationcast.sites.sources.console import load_readings_since
from stationcast.sites.sources.merge import load_site_observations
from stationcast.sites.variables import RAIN_SINCE_GAP_COLUMN, SITE_VARIABLES
from stationcast.utils.atomic_write import AtomicWriter
from stationcast.utils.errors import NoDataError, UnknownNameError
from stationcast.web.dependencies import (
    FormDependency,
    SiteContext,
    SiteDependency,
    get_app_state,
    get_form_text,
    render_page,
)
from stationcast.web.upload_review import COLUMN_TYPE_LABELS, inspect_upload

router = APIRouter(include_in_schema=False)


def _list_uploads(site: SiteContext) -> dict[str, Path]:
    """Return the uploads by name. Requests select from these, and so cannot supply a path."""
    paths = sorted((site.directory / "uploads").iterdir())
    return {path.name: path for path in paths if not path.name.startswith(".")}


def _get_upload_path(site: SiteContext, name: str) -> Path:
    if path := _list_uploads(site).get(name):
        return path
    raise UnknownNameError("This site has no such file.")


def save_upload(site: SiteContext, upload: UploadFile) -> Response:
    """Save under a safe, unique name, and redirect to the review that must precede its use."""
    client_name = re.split(r"[/\\]", upload.filename or "")[-1]
    safe_name = re.sub(r"[^A-Za-z0-9.()-]", "_", client_name).lstrip(".()-")[-80:]
    stem, dot, extension = safe_name.partition(".")
    candidate_names = (
        f"{stem or 'file'}{f'-{number}' * (number > 1)}{dot}{extension}" for number in count(1)
    )
    existing_names = {name.lower() for name in _list_uploads(site)}
    name = next(name for name in candidate_names if name.lower() not in existing_names)
    with AtomicWriter() as writer, writer.open_file(site.directory / "uploads" / name) as file:
        shutil.copyfileobj(upload.file, file)
    return RedirectResponse(f"{site.url_path}/files/{name}", 303)


@router.get("/sites/{site}/readings")
def show_readings(request: Request, site: SiteDependency) -> Response:
    url = request.url
    used_names = {file.name for file in site.settings.files}
    return render_page(
        request,
        "readings",
        site=site,
        uploads={name: name in used_names for name in _list_uploads(site)},
        host=url.hostname,
        port=url.port or (443 if url.scheme == "https" else 80),
        is_loopback=get_app_state(request).is_loopback,
    )


@router.post("/sites/{site}/files")
def upload_file(site: SiteDependency, form: FormDependency) -> Response:
    if not (isinstance(file := form.get("file"), UploadFile) and file.filename):
        raise NoDataError("Choose a file first.")
    return save_upload(site, file)


def _parse_upload_form(form: FormData, name: str) -> UploadedFile:
    """Return the form's file options. An answer to an ambiguity overrides the other fields."""
    options: dict[str, Any] = {
        key: get_form_text(form, key) or None
        for key in ("timezone", "station", "dates", "decimal", "encoding")
    }
    columns = {
        str(column): str(column_type)
        for column, column_type in zip(form.getlist("column"), form.getlist("meaning"))
        if column_type
    }
    key, _, answer = get_form_text(form, "answer").partition("=")
    if key == "columns":
        column, _, column_type = answer.rpartition("=")
        columns[column] = column_type
    elif key in options:
        options[key] = answer
    return validate_config(UploadedFile, options | {"name": name, "columns": columns})


def _render_review_page(
    request: Request, site: SiteContext, path: Path, file_options: UploadedFile
) -> Response:
    review = inspect_upload(path, file_options, site.settings.timezone)
    return render_page(
        request,
        "review",
        site=site,
        file_options=file_options,
        review=review,
        column_type_labels=COLUMN_TYPE_LABELS,
    )


@router.get("/sites/{site}/files/{name}")
def show_upload_review(request: Request, site: SiteDependency, name: str) -> Response:
    """Review a file. A new one uses the previous file's options, if it can be read with them."""
    path = _get_upload_path(site, name)
    files = site.settings.files
    file_options = next((file for file in files if file.name == name), None)
    if file_options is None and files:
        previous_options = files[-1].model_copy(update={"name": name})
        if not inspect_upload(path, previous_options, site.settings.timezone).error_message:
            file_options = previous_options
    return _render_review_page(request, site, path, file_options or UploadedFile(name=name))


@router.post("/sites/{site}/files/{name}")
def submit_upload_review(
    request: Request, site: SiteDependency, name: str, form: FormDependency
) -> Response:
    path = _get_upload_path(site, name)
    file_options = _parse_upload_form(form, name)
    if (
        "use" not in form
        or inspect_upload(path, file_options, site.settings.timezone).error_message
    ):
        return _render_review_page(request, site, path, file_options)
    site.repository.update_site(
        site.id,
        lambda current: {
            "files": list(
                ({file.name: file for file in current.files} | {name: file_options}).values()
            )
        },
    )
    return site.refresh_and_redirect()


@router.post("/sites/{site}/files/{name}/remove")
def remove_upload(site: SiteDependency, name: str) -> Response:
    path = _get_upload_path(site, name)
    site.repository.update_site(
        site.id, lambda current: {"files": [file for file in current.files if file.name != name]}
    )
    (site.directory / "removed").mkdir(exist_ok=True)
    path.replace(site.directory / "removed" / f"{time.strftime('%Y%m%d-%H%M%S')}-{name}")
    return site.refresh_and_redirect("/readings")


@router.get("/sites/{site}/files/{name}/download")
def download_upload(site: SiteDependency, name: str) -> Response:
    return FileResponse(
        _get_upload_path(site, name), media_type="application/octet-stream", filename=name
    )


def _build_csv_response(table: pd.DataFrame, name: str) -> Response:
    file = io.BytesIO()
    write_table(table, file, ".csv")
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return Response(file.getvalue(), headers=headers, media_type="text/csv")


@router.get("/sites/{site}/readings.csv")
def download_observations(site: SiteDependency) -> Response:
    if (observations := load_site_observations(site.directory, site.settings)) is None:
        raise NoDataError("This site has no whole hour of readings yet.")
    observations = observations.in_units(site.settings.unit_system)
    table = observations.to_frame().drop(columns="station").round(3)
    if (is_multistep_total := observations.flags[0] == Flag.MULTISTEP_TOTAL).any():
        table[RAIN_SINCE_GAP_COLUMN] = np.where(
            is_multistep_total.any(axis=1),
            observations.values[0, :, observations.names.index("rain")],
            np.nan,
        ).round(3)
    return _build_csv_response(
        table.rename(
            columns={
                variable.name: format_variable_title(variable)
                for variable in observations.variables
            }
        ),
        site.id,
    )


@router.get("/sites/{site}/console.csv")
def download_console_readings(site: SiteDependency) -> Response:
    with open_database(site.directory) as connection:
        table = load_readings_since(connection, 0)
    table.columns = [
        f"{'daily rain' if name == 'rain' else name} ({SITE_VARIABLES[name].unit})"
        for name in table
    ]
    table.insert(0, "time", pd.to_datetime(table.index, unit="s", utc=True))
    return _build_csv_response(table, f"{site.id}-console")
