"""From format 2, which release 0.2.0 wrote, to format 3.

This file imports no other part of the package, so that it cannot follow a later change.
"""

from typing import Any, TypeAlias

import numpy as np

Tree: TypeAlias = Any
_HOUR, _DAY = 3600, 86_400
_SINCE_GAP, _IN_GAP = 30, 31

# Constants that release 0.2.0 kept in its code, as the fields that format 3 adds to each tag.
_CONSTANTS_BY_TAG: dict[str, Tree] = {
    "variable": {"has_row_units": False},
    "range_control": {"nominal_coverage": 0.8},
    "guided_rain": {"min_root_ratio": -0.2, "max_root_ratio": 1.6},
    "consensus": {"max_run_age_days": 30.0, "min_variance_divisor": 0.3},
    "guidance_prior": {
        "min_rain_bandwidth_steps": 0.5,
        "min_smoothing_bandwidth_steps": 1.0,
        "odds_exponent": 6.0,
        "max_scale_ratio": 1.1,
    },
    "correction": {
        "config": {
            "tag": "regression_config",
            "max_transient_bias": 3.0,
            "max_unguided_anomaly": 5.0,
            "reference_ensemble_spread": 0.7,
            "spread_log_offset": 1.3,
            "max_guidance_change": 2.0,
            "max_run_age_days": 10.0,
            "reference_run_age_days": 4.0,
            "min_log_scale": -3.0,
            "max_log_scale": 2.0,
        }
    },
    "feed_forward": {
        "config": {
            "tag": "mlp_config",
            "max_input": 5.0,
            "max_log_scale": 2.0,
            "seasonal_level_scale": 0.5,
            "increment_scale": 2.0,
            "time_scale": 2.0,
            "station_indicator_scale": 3.0,
            "reference_ensemble_spread": 0.7,
            "reference_run_age_days": 2.0,
        }
    },
}


def _migrate_gauge(gauge: Tree) -> Tree:
    return {
        "tag": "gauge",
        "accrual": gauge["accrual"],
        "reset_time": gauge["resets_at"],
        "is_confirmed": True,
        "primary_column": "",
        "is_inactive": False,
        "earlier_accrual": None,
        "change_time": None,
        "ambiguity": None,
    }


def _convert_last_counts(record: Tree) -> Tree:
    """Each counter's last count becomes its one retained report."""
    variables = {variable["name"]: variable for variable in record["variables"]}
    columns, grid = [], record["grid"]
    for name, gauge in record["reading"]["gauges"]:
        stations = [
            [
                station,
                {
                    "tag": "reports",
                    "times": np.array([count["time"]], np.int64),
                    "values": np.array([count["value"]], float),
                    "flags": np.zeros(1, np.uint8),
                    "periods": np.zeros(1, np.int64),
                },
            ]
            for station, count in gauge["last_counts"]
            if station in record["stations"]
        ]
        if stations and name in variables:
            columns.append(
                {"tag": "rain_column", "variable": variables[name], "stations": stations}
            )
    if not columns:
        return None
    # Format 2 did not store the step of a file that was resampled to days.
    is_resampled = any(variable["source"] in ("mean", "extreme") for variable in variables.values())
    if is_resampled and grid["step"] >= _DAY:
        grid = grid | {"step": _HOUR}
    return {
        "tag": "rain_reports",
        "grid": grid,
        "columns": columns,
        "file_starts": [],
        "is_complete": False,
        "day_offsets": [],
    }


def _migrate_observations(record: Tree) -> Tree:
    """Format 2 ended a dry gap with a reading of 0. Every gap now ends with a total."""
    values, flags = record["values"], record["flags"]
    ends_dry_gap = (flags[:, :-1] == _IN_GAP) & (flags[:, 1:] < _SINCE_GAP) & (values[:, 1:] == 0)
    if ends_dry_gap.any():
        values, flags = values.copy(), flags.copy()
        values[:, :-1][ends_dry_gap], flags[:, :-1][ends_dry_gap] = 0, _SINCE_GAP
    gauges = [[name, _migrate_gauge(gauge)] for name, gauge in record["reading"]["gauges"]]
    return record | {
        "values": values,
        "flags": flags,
        "reading": record["reading"] | {"gauges": gauges},
        "rain_reports": _convert_last_counts(record),
        "last_source_rows": None,
    }


def _migrate_group(group: Tree) -> Tree:
    """Drop quality control, which `refit_model` estimates again, and all state and caches."""
    quality_control = {
        "tag": "quality_control",
        "stations": [],
        "neighbours": [],
        "remove_suspect": group["screening"]["remove_suspect"],
        "monitor": None,
    }
    checkpoint = {"tag": "scan_state", "row_count": 0, "qc_state": None, "pipeline_state": None}
    group = _drop_keys(
        group, "screening", "screening_state", "pipeline_state", "recent", "offsets", "latest"
    )
    return group | {"quality_control": quality_control, "checkpoint": checkpoint}


def _drop_keys(node: Tree, *keys: str) -> Tree:
    return {key: value for key, value in node.items() if key not in keys}


_MIGRATIONS_BY_TAG = {
    "record": _migrate_observations,
    "group": _migrate_group,
    # Wind stays continuous until the model is next fitted.
    "decoder": lambda node: node | {"calms": [None] * len(node["forms"])},
    # Format 2 had no lower limit on the logarithm of the expected amount.
    "intermittent": lambda node: node | {"smallest": -700.0},
    "pipeline": lambda node: _drop_keys(node, "saved_correction"),
    "hybrid_design": lambda node: _drop_keys(node, "drift"),
}


def migrate_format_2(tree: Tree) -> Tree:
    """Migrate each node by its tag, children before their parent."""
    if isinstance(tree, list):
        return [migrate_format_2(item) for item in tree]
    if not isinstance(tree, dict):
        return tree
    node = {key: migrate_format_2(item) for key, item in tree.items()}
    tag = tree.get("tag", "")
    node |= _CONSTANTS_BY_TAG.get(tag, {})
    migrate = _MIGRATIONS_BY_TAG.get(tag)
    return migrate(node) if migrate else node
