"""Forecasts from pretrained weights, in one stateful pass over a station's rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from stationcast.models.pretrained.channels import encode_channels
from stationcast.models.pretrained.features import (
    Features,
    FeatureState,
    compute_features,
    create_feature_state,
)
from stationcast.models.pretrained.layout import Layout
from stationcast.models.pretrained.network import run_head, run_lstm
from stationcast.models.pretrained.time_features import Location
from stationcast.models.pretrained.weights import Weights

# Chunks bound the memory use, and keep intermediate arrays in the processor's cache.
_MAX_CHUNK_ROWS = 2048
_MAX_CHUNK_FORECASTS = 2048


@dataclass(frozen=True)
class State:
    """All that forecasts depend on from earlier rows. `lstm` is (hidden, cell) × unit."""

    features: FeatureState
    lstm: np.ndarray


@dataclass(frozen=True)
class Prediction:
    """Forecast distributions, in the units of the layout's variables.

    Attributes
    ----------
    variables : tuple of str
        The variable axis: the keys of the observations, in their order.
    quantiles : ndarray
        Origin × lead × variable × level. For a variable with a point mass at zero they are
        conditional on a non-zero value. A direction's increase clockwise from a median in
        [0, 360), and may leave that interval. NaN until a variable's first observation.
    nonzero_probability : ndarray
        Origin × lead × variable. It is 1 for a variable without a point mass.
    hidden : ndarray
        Origin × unit: the LSTM's hidden state.
    """

    variables: tuple[str, ...]
    quantiles: np.ndarray
    nonzero_probability: np.ndarray
    hidden: np.ndarray


def create_state(
    weights: Weights, first_time: np.datetime64 | str, location: Location | None = None
) -> State:
    """Return the state before a record's first row.

    Parameters
    ----------
    first_time : datetime64 or str
        The time of the first row, on any clock without daylight saving.
    location : Location, optional
        It is fixed for the life of the state.
    """
    seconds = int(np.array(first_time, "datetime64[s]").astype(np.int64))
    features = create_feature_state(weights.layout, location or Location(), seconds)
    return State(features, np.zeros((2, weights.architecture.hidden_size), np.float32))


def predict(
    weights: Weights,
    state: State,
    observations: Mapping[str, ArrayLike],
    origins: ArrayLike,
    leads: ArrayLike,
) -> tuple[Prediction, State]:
    """Scan the rows that follow `state`, and forecast from some of them.

    Parameters
    ----------
    observations : mapping of str to array_like
        Series of equal length at the layout's step, under the names and in the units of
        ``weights.layout.variables``. NaN is missing, and an omitted variable is all missing.
    origins : array_like of int
        Non-decreasing indices into the series. It may be empty.
    leads : array_like of int
        Lead times in steps, from 1 to ``weights.layout.max_lead``.

    Returns
    -------
    Prediction, State
        The forecasts, and the state after the last row. `state` is not modified.

    Examples
    --------
    >>> weights = load_weights("hourly")
    >>> state = create_state(weights, "2024-05-01T00:00")
    >>> prediction, state = predict(weights, state, {"pressure": [1010.0] * 48}, [47], [1, 24])
    >>> prediction.quantiles.shape
    (1, 2, 1, 17)
    """
    layout = weights.layout
    values = _stack_observations(layout, observations)
    row_count = values.shape[1]
    origin_rows = _validate_indices("origins", origins, 0, row_count - 1)
    lead_steps = _validate_indices("leads", leads, 1, layout.max_lead)
    if (np.diff(origin_rows) < 0).any():
        raise ValueError("origins must be non-decreasing.")

    shape = (len(origin_rows), len(lead_steps), len(observations))
    prediction = Prediction(
        variables=tuple(observations),
        quantiles=np.empty((*shape, len(layout.levels)), np.float32),
        nonzero_probability=np.empty(shape, np.float32),
        hidden=np.empty((shape[0], weights.architecture.hidden_size), np.float32),
    )
    feature_state = state.features
    lstm_state = state.lstm.copy()
    hemisphere_sign = feature_state.location.hemisphere_sign
    channels = encode_channels(layout, values, hemisphere_sign)
    origins_per_chunk = max(1, _MAX_CHUNK_FORECASTS // max(1, shape[1]))
    starts = np.union1d(
        np.arange(0, row_count, _MAX_CHUNK_ROWS), origin_rows[origins_per_chunk::origins_per_chunk]
    )
    for start, stop in zip(starts, [*starts[1:], row_count]):
        selection = slice(*np.searchsorted(origin_rows, [start, stop]))
        rows = origin_rows[selection] - start
        chunk_leads = np.broadcast_to(lead_steps, (len(rows), shape[1]))
        features, feature_state = compute_features(
            layout, feature_state, channels[:, start:stop], rows, chunk_leads
        )
        hidden, encoded = run_lstm(weights, features.rows, lstm_state)
        prediction.hidden[selection] = hidden[rows]
        outputs = run_head(weights, hidden[rows], encoded[rows], features.leads)
        for index, name in enumerate(prediction.variables):
            quantiles, probability = _decode_variable(
                layout, name, features, outputs, hemisphere_sign
            )
            prediction.quantiles[selection, :, index] = quantiles
            prediction.nonzero_probability[selection, :, index] = probability
    return prediction, State(feature_state, lstm_state)


def _stack_observations(layout: Layout, observations: Mapping[str, ArrayLike]) -> np.ndarray:
    if unknown_names := sorted(set(observations) - set(layout.variable_names)):
        raise ValueError(
            f"observations has unknown variables {unknown_names}. "
            f"These weights accept {list(layout.variable_names)}."
        )
    series = {name: np.asarray(values, np.float64) for name, values in observations.items()}
    shapes = {values.shape for values in series.values()}
    if len(shapes) != 1 or len(shape := min(shapes)) != 1:
        raise ValueError(
            f"observations must hold 1-D series of one length, but the shapes are {sorted(shapes)}."
        )
    missing = np.full(shape, np.nan)
    return np.stack([series.get(name, missing) for name in layout.variable_names])


def _validate_indices(name: str, indices: ArrayLike, minimum: int, maximum: int) -> np.ndarray:
    array = np.asarray(indices)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"{name} must be a 1-D array of integers.")
    if array.size and (array.min() < minimum or array.max() > maximum):
        raise ValueError(
            f"{name} must be from {minimum} to {maximum}, "
            f"but range from {array.min()} to {array.max()}."
        )
    return array.astype(np.int64)


def _decode_variable(
    layout: Layout,
    name: str,
    features: Features,
    outputs: tuple[np.ndarray, np.ndarray, np.ndarray],
    hemisphere_sign: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Convert the head's outputs to one variable's quantiles and non-zero probability."""
    index = layout.variable_names.index(name)
    variable = layout.variables[index]
    channel = layout.first_channels[index]
    median, logit, offsets = outputs

    def denormalize_median(channel: int) -> np.ndarray:
        return features.offset[..., channel] + features.scale[..., channel] * median[..., channel]

    center = denormalize_median(channel)
    if variable.transform == "direction":
        cosine = hemisphere_sign * denormalize_median(channel + 1)
        center = np.degrees(np.arctan2(center, cosine)) % 360
        spread = np.clip(layout.direction_scale * offsets[..., channel, :], -180, 180)
        # Mirroring the hemisphere reverses the sense of rotation.
        quantiles = center[..., None] + (spread if hemisphere_sign > 0 else -spread[..., ::-1])
    else:
        spread = features.scale[..., channel, None] * offsets[..., channel, :]
        quantiles = center[..., None] + spread
        if variable.minimum is not None or variable.maximum is not None:
            quantiles = np.clip(quantiles, variable.minimum, variable.maximum)
        if variable.transform == "sqrt":
            quantiles = np.square(quantiles)
    probability = 0.5 + 0.5 * np.tanh(logit[..., channel] / 2) if variable.has_zero_mass else 1
    return quantiles, np.where(np.isnan(center), np.nan, probability)
