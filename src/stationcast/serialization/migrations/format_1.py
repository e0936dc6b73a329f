"""From format 1, which release 0.1.0 wrote, to format 2.

That release kept many constants in its code. They are repeated here with that release's values.
This module imports nothing from the package, so that no later change can reach them.
"""

import re
from typing import Any

import numpy as np

_Tree = Any
_DAY, _YEAR = 86_400, 31_556_952
_QUANTILE_LEVELS = (
    np.array([0.1, 1, 2.5, 5, 10, 20, 30, 40, 50, 60, 70, 80, 90, 95, 97.5, 99, 99.9]) / 100
)


def _get_fields(node: _Tree) -> dict[str, _Tree]:
    return dict(node["fields"])


def _copy_with_tag(tag: str, node: _Tree, **changes: _Tree) -> _Tree:
    """Return the fields of `node` under `tag`, with `changes` applied."""
    return {"tag": tag} | node["fields"] | changes


def _create_node(tag: str, **fields: _Tree) -> _Tree:
    return {"tag": tag} | fields


# Observations


def _migrate_note(text: str) -> _Tree:
    """Notes were plain text, with the command's spelling of options in it."""
    match = re.fullmatch(r"(?s)(.*)(Give [^.]*?)--(timezone|horizon)\b([^.]*\.)", text)
    if not match:
        return {"kind": "saved", "text": text, "advice": "", "options": []}
    advice = match[2] + "{}" + match[4]
    return {
        "kind": "saved",
        "text": match[1].strip(),
        "advice": advice,
        "options": [[match[3], None]],
    }


def _migrate_grid(node: _Tree) -> _Tree:
    return _copy_with_tag("grid", node, day_ends=_DAY)


def _migrate_variables(nodes: _Tree) -> _Tree:
    defaults: _Tree = {"doubt": [], "accrual": None, "source": "", "aside": "", "day_ends": None}
    return [_copy_with_tag("variable", node, **defaults) for node in nodes]


def _migrate_observations(node: _Tree) -> _Tree:
    fields = _get_fields(node)
    reading = fields["reading"]["map"]
    columns = reading.get("columns", {"map": {}})["map"]
    options = {name: reading.get(name) for name in ("timezone", "dates", "decimal", "encoding")}
    return _create_node(
        "record",
        stations=fields["stations"],
        variables=_migrate_variables(fields["variables"]),
        grid=_migrate_grid(fields["grid"]),
        values=fields["values"],
        flags=fields["flags"],
        notes=list(map(_migrate_note, fields["notes"])),
        blank=fields["blank"],
        places=[],
        reading=_create_node(
            "reading", **options, columns=list(map(list, columns.items())), gauges=[]
        ),
    )


def _create_harmonics(
    yearly: int, daily: int, mixed_yearly: int = 0, mixed_daily: int = 0
) -> _Tree:
    return _create_node(
        "harmonics", yearly=yearly, daily=daily, mixed_yearly=mixed_yearly, mixed_daily=mixed_daily
    )


def _migrate_sun(parameters: _Tree) -> _Tree:
    if parameters is None:
        return None
    return _create_node(
        "sun", slopes=parameters[:-1], noon=float(parameters[-1]), dusk=-1.5, twilight=0.1
    )


def _migrate_transformer(node: _Tree) -> _Tree:
    cycles = _get_fields(node["fields"]["cycles"])
    yearly, daily = cycles.pop("yearly"), cycles.pop("daily")
    harmonics = _create_harmonics(yearly, daily, min(yearly, 2), min(daily, 3))
    suns = list(map(_migrate_sun, node["fields"]["suns"]))
    return _copy_with_tag(
        "encoder", node, suns=suns, cycles=_create_node("cycles", harmonics=harmonics, **cycles)
    )


# Models


def _migrate_arima_fits(nodes: _Tree) -> _Tree:
    return [
        _copy_with_tag("arima_fit", node, orders=_copy_with_tag("orders", node["fields"]["orders"]))
        for node in nodes
    ]


def _migrate_lstm_weights(node: _Tree) -> _Tree:
    weights = {name: np.ascontiguousarray(array.T) for name, array in node["map"].items()}
    layers = [
        _create_node(
            "lstm_layer",
            input_weights=weights[f"lstm.weight_ih_l{k}"],
            recurrent_weights=weights[f"lstm.weight_hh_l{k}"],
            bias=weights[f"lstm.bias_ih_l{k}"] + weights[f"lstm.bias_hh_l{k}"],
        )
        for k in range(sum(name.startswith("lstm.weight_ih") for name in weights))
    ]
    return _create_node(
        "lstm_weights",
        layers=layers,
        readout=weights["head.weight"],
        readout_bias=weights["head.bias"],
    )


def _migrate_ensemble(node: _Tree) -> _Tree:
    fields = _get_fields(node)
    curves = [
        _create_node(
            "learning_curve", updates=curve[:, 0], training=curve[:, 1], validation=curve[:, 2]
        )
        for curve in fields["curves"]
    ]
    return _create_node(
        "ensemble",
        networks=list(map(_migrate_lstm_weights, fields["members"])),
        curves=curves,
        most_input=6.0,
        most_log_scale=3.0,
    )


def _compute_anchor_leads(horizon: int) -> list[int]:
    if horizon <= 12:
        return list(range(1, horizon + 1))
    return sorted(
        {round(lead) for lead in (np.linspace(1, horizon ** (1 / 1.5), 12) ** 1.5).tolist()}
    )


def _create_calendar_harmonics(task: _Tree) -> _Tree:
    return _create_harmonics(int(task["yearly"]), 2 * task["daily"])


def _create_feature_config(task: _Tree, step: int) -> _Tree:
    spans = np.geomspace(
        4, max((_YEAR if step >= _DAY else 40 * _DAY) / step, 100), 4 if step >= _DAY else 5
    )
    waves = [(1, 1), (2, 1), (1, 8), (2, 8), (3, 8)] if task["daily"] else []
    exponents = [
        (2j * np.pi * k - 1 / days) * step / _DAY for k, days in waves if 2 * k * step <= _DAY
    ]
    memory = _create_node(
        "memory_filters",
        lags=3,
        average_decays=np.exp(-1 / spans),
        rhythm_decays=np.exp(np.array(exponents, complex)),
    )
    return _create_node(
        "hybrid_design",
        anchors=_compute_anchor_leads(task["horizon"]),
        calendar=_create_calendar_harmonics(task),
        memory=memory,
        averages_used=2 if task["yearly"] else len(spans),
        multiplied=0 if task["daily"] else 14,
        most_factor=2.5,
        mean_square=0.9,
        change_gain=2.0,
        station_gain=4.0,
        relearned=0.5,
    )


def _migrate_station_fit(node: _Tree) -> _Tree:
    fields = _get_fields(node)
    del fields["station"]
    stage = _get_fields(fields["stage"])
    filler = _copy_with_tag("var_process", stage["filler"])
    arimas = _migrate_arima_fits(stage["arimas"])
    fields["stage"] = _copy_with_tag("first_stage", fields["stage"], filler=filler, arimas=arimas)
    fields["neighbourhood"] = fields["neighbourhood"] and _copy_with_tag(
        "neighbourhood", fields["neighbourhood"]
    )
    return _create_node("station_fit", **fields)


def _migrate_hybrid(node: _Tree, task: _Tree, step: int) -> _Tree:
    fields = _get_fields(node)
    return _create_node(
        "hybrid_parameters",
        design=_create_feature_config(task, step),
        stations=list(map(_migrate_station_fit, fields["members"])),
        linear_weights=fields["linear_weights"],
        pool=fields["pool"],
        ensemble=fields["ensemble"] and _migrate_ensemble(fields["ensemble"]),
        lstm_weights=fields["lstm_weights"],
        most_neighbour_anomaly=5.0,
    )


def _migrate_lstm(node: _Tree, task: _Tree) -> _Tree:
    fields = _get_fields(node)
    return _copy_with_tag(
        "lstm_parameters",
        node,
        filler=_copy_with_tag("var_process", fields["filler"]),
        calendar=_create_calendar_harmonics(task),
        anchors=_compute_anchor_leads(task["horizon"]),
        ensemble=_migrate_ensemble(fields["ensemble"]),
    )


def _migrate_parameters(pipeline: _Tree) -> _Tree:
    node = pipeline["parameters"]
    task = _get_fields(pipeline["task"])
    match pipeline["model"]["type"]:
        case "Hybrid":
            return _migrate_hybrid(node, task, pipeline["trained"]["fields"]["step"])
        case "Lstm":
            return _migrate_lstm(node, task)
        case "Arima":
            fits = _migrate_arima_fits(node["fields"]["fits"])
            drivers = _migrate_arima_fits(node["fields"]["drivers"])
            return _copy_with_tag("arima_parameters", node, fits=fits, drivers=drivers)
        case "Var" if node is not None:
            layout = _copy_with_tag("var_layout", node["fields"]["layout"])
            process = _copy_with_tag("var_process", node["fields"]["process"])
            return _copy_with_tag("var_parameters", node, layout=layout, process=process)
        case "Persistence":
            return _create_node("persistence_errors", variance=node)
    return None


# Calibration and guidance


def _create_calibration_context(task: _Tree, steady: bool) -> _Tree:
    horizon = task["horizon"]
    logs = np.log(np.arange(1, horizon + 1))
    knots = np.linspace(0, logs[-1], min(horizon, 4))
    hats = np.column_stack([np.interp(logs, knots, unit) for unit in np.eye(len(knots))])
    return _create_node(
        "calibration_context",
        lead_terms=np.column_stack([np.ones(horizon), 3 * (hats - hats.mean(axis=0))[:, :-1]]),
        nearness=np.exp(-np.arange(horizon) / max(horizon / 8, 1)),
        calendar=_create_harmonics(0, 0) if steady else _create_calendar_harmonics(task),
    )


def _migrate_distribution(node: _Tree) -> _Tree:
    if node is None or node["type"] != "Intermittent":
        return node and _copy_with_tag(node["type"].lower(), node)
    fields = _get_fields(node)
    wetness = _create_node(
        "wetness", typical=fields.pop("typical"), most_ratio=50.0, offset=0.25, levels=[-2.0, 4.0]
    )
    return _create_node("intermittent", wetness=wetness, **fields)


def _migrate_calibrator(pipeline: _Tree, node: _Tree) -> _Tree:
    fields = _get_fields(node)
    model = pipeline["model"]
    return _copy_with_tag(
        "decoder",
        node,
        encoder=_migrate_transformer(fields["encoder"]),
        context=_create_calibration_context(_get_fields(pipeline["task"]), fields["steady"]),
        forms=list(map(_migrate_distribution, fields["forms"])),
        literal_mean=model["type"] == "Persistence" or model["fields"]["plain"],
    )


def _convert_rows_to_seconds(grid: _Tree, rows: _Tree) -> _Tree:
    months, rest = divmod(grid["step"], _YEAR // 12)
    if rest:
        return grid["start"] + rows * grid["step"]
    first = np.datetime64(grid["start"], "s").astype("datetime64[M]")
    return (first + rows * months).astype("datetime64[s]").astype(np.int64)


def _migrate_guidance(fields: _Tree, grid: _Tree) -> _Tree:
    """Runs were keyed by station, by the row forecast, and by the first origin that saw them."""
    runs_by_station = []
    for station_index, station in enumerate(fields["stations"]):
        if (is_station := fields["keys"][:, 0] == station_index).any():
            runs = _create_node(
                "runs",
                source="guidance",
                columns=_migrate_variables(fields["variables"]),
                step=grid["step"],
                valid=_convert_rows_to_seconds(grid, fields["keys"][is_station, 1]),
                available=_convert_rows_to_seconds(grid, fields["keys"][is_station, 2]),
                values=fields["values"][is_station].astype("f4"),
            )
            runs_by_station.append([station, [runs]])
    return _create_node(
        "guidance",
        past=runs_by_station,
        live=[],
        matches=[],
        clocks=[],
        service=None,
        complete=True,
    )


# Pipeline, group and root


def _migrate_pipeline(fields: _Tree, parameters: _Tree) -> _Tree:
    trained = _migrate_grid(fields["trained"])
    return _create_node(
        "pipeline",
        model=_copy_with_tag(
            fields["model"]["type"].lower(),
            fields["model"],
            label=None,
            tuned_until=None,
            adapt=True,
        ),
        task=_copy_with_tag("task", fields["task"]),
        stations=fields["stations"],
        variables=_migrate_variables(fields["variables"]),
        trained=trained,
        encoders=list(map(_migrate_transformer, fields["encoders"])),
        parameters=parameters,
        decoders=[_migrate_calibrator(fields, node) for node in fields["decoders"]],
        ranks=fields["ranks"],
        normals=[],
        lenders=[],
        shrinkage=None,
        control=None,
        guided=None,
    )


def _find_first_reading_rows(observations: _Tree, pipeline: _Tree) -> _Tree:
    forecast = pipeline["stations"][: pipeline["task"]["fields"]["stations"]]
    values = observations["values"][[observations["stations"].index(name) for name in forecast]]
    return np.isnan(values).all(axis=2).argmin(axis=1)


def _find_last_training_row(observations: _Tree, pipeline: _Tree) -> int:
    grid, trained = _get_fields(observations["grid"]), _get_fields(pipeline["trained"])
    return int(round((trained["start"] - grid["start"]) / grid["step"]) + trained["length"] - 1)


def _migrate_group(node: _Tree) -> _Tree:
    fields = _get_fields(node)
    pipeline = _get_fields(fields["pipeline"])
    screening = _get_fields(fields["screening"])
    runs = fields["guidance"]
    return _create_node(
        "group",
        # The next migration drops the state and the checks, and keeps only this setting.
        screening=_create_node("screening", remove_suspect=screening["remove_suspect"]),
        pipeline=_migrate_pipeline(pipeline, _migrate_parameters(pipeline)),
        record=_migrate_observations(fields["record"]),
        first_readings=_find_first_reading_rows(_get_fields(fields["record"]), pipeline),
        first_fit=_find_last_training_row(_get_fields(fields["record"]), pipeline),
        guidance=runs
        and _migrate_guidance(_get_fields(runs), _get_fields(fields["record"]["fields"]["grid"])),
    )


def migrate_format_1(tree: _Tree) -> _Tree:
    fields = tree["map"]
    groups = list(map(_migrate_group, fields["parts"]))
    # Format 1 ordered forecasts by group, and format 2 by the plan's stations.
    stored_stations = [name for group in groups for name in group["record"]["stations"]]
    station_ranks = {name: index for index, name in enumerate(stored_stations)}
    stations = sorted(
        fields["plan"]["fields"]["stations"],
        key=lambda name: station_ranks.get(name, len(stored_stations)),
    )
    # Only a pooled model kept unrequested stations, so it alone shows that all were requested.
    is_pooled = any(len(group["record"]["stations"]) > 1 for group in groups)
    is_network = is_pooled and set(stored_stations) <= set(stations)
    return _create_node(
        "saved_model",
        plan=_copy_with_tag("plan", fields["plan"], stations=stations, network=is_network),
        groups=groups,
        failures=[[name, _migrate_note(text)] for name, text in fields["failures"]["map"].items()],
        verdict=fields["verdict"] and list(map(list, fields["verdict"]["table"].items())),
        untried=None,
        waiting=None,
        tried_row=fields["verdict"] and groups[0]["first_fit"],
        knot_levels=_QUANTILE_LEVELS,
        seconds_in_year=_YEAR,
    )
