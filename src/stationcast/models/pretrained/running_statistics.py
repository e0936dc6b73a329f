"""The causal scan of one channel: running statistics, and the features made from them.

A slot is a time of day. The adjusted value is the observation less the slow diurnal profile. The
anomaly is the adjusted value less the base, which is the third of five running means.
"""

from __future__ import annotations

import numpy as np

from stationcast.models.pretrained.climatology import (
    BIN_COUNT,
    BIN_SECONDS,
    interpolate_knots,
    start_bin,
)
from stationcast.models.pretrained.layout import SECONDS_PER_DAY, Layout, VariableSpec
from stationcast.numerics.jit import compile_inline, compile_kernel

ROW_FEATURE_COUNT = 22
LEAD_FEATURE_COUNT = 14

# Rows of `moments`. Each holds an exponentially weighted mean and its total weight.
MEAN_COUNT = 5
BASE = 2
FAST_VARIANCE, SLOW_VARIANCE, STEP_VARIANCE, PROFILE_VARIANCE = 5, 6, 7, 8
SKEWNESS, ZERO_FRACTION, CLIMATE_ANOMALY = 9, 10, 11
LATEST = 12  # holds the latest adjusted value and its age in steps instead
MOMENT_COUNT = 13

# Rows of `slot_sums`. A weighted sum is followed by its total weight.
FAST_PROFILE, SLOW_PROFILE, SLOT_VARIANCE, SLOT_ZERO_FRACTION = 0, 2, 4, 6
SLOT_SUM_COUNT = 8

# Columns of the constants that `pack_constants` returns.
CENTER, EXTENT, PRIOR_SCALE, PRIOR_WEIGHT, HAS_FIXED_SCALE, HAS_ZERO_MASS = range(6)
RETENTION, FAST_PROFILE_DECAY, SLOW_PROFILE_DECAY = 6, 7, 8
BIN_TAPS, FAST_TAPS, SLOW_TAPS, DECAYS = 9, 11, 16, 21


def pack_constants(layout: Layout, variable: VariableSpec) -> np.ndarray:
    """Return the constants of `scan_channel` for one variable, as a flat array."""
    fast_days, slow_days = layout.scale_days
    moment_days = [*layout.mean_days, fast_days, *[slow_days] * 5, layout.mean_days[3]]
    return np.array(
        [
            variable.center,
            variable.extent,
            variable.prior_scale,
            layout.prior_scale_days * layout.steps_per_day,
            variable.has_fixed_scale,
            variable.has_zero_mass,
            layout.climatology_retention,
            *np.exp(-1 / np.array(layout.profile_days)),
            *layout.climatology_taps,
            *layout.fast_profile_taps,
            *layout.slow_profile_taps,
            *np.exp(-1 / (np.array(moment_days) * layout.steps_per_day)),
        ]
    )


@compile_inline
def _update_moment(moments: np.ndarray, index: int, value: float) -> None:
    moments[index, 1] += 1
    moments[index, 0] += (value - moments[index, 0]) / moments[index, 1]


@compile_inline
def _update_slot(sums: np.ndarray, index: int, slot: int, decay: float, value: float) -> None:
    is_observed = not np.isnan(value)
    sums[index, slot] = decay * sums[index, slot] + (value if is_observed else 0.0)
    sums[index + 1, slot] = decay * sums[index + 1, slot] + is_observed


@compile_inline
def _smooth_slots(sums: np.ndarray, index: int, slot: int, taps: np.ndarray) -> float:
    slot_count = sums.shape[1]
    if slot_count == 1:
        return sums[index, 0] / (sums[index + 1, 0] + 0.01)
    total, weight = 0.0, 0.01  # the constant shrinks an unobserved slot to zero
    for tap in range(5):
        neighbor = slot + tap - 2
        neighbor += slot_count * ((neighbor < 0) - (neighbor >= slot_count))
        total += taps[tap] * sums[index, neighbor]
        weight += taps[tap] * sums[index + 1, neighbor]
    return total / weight


@compile_inline
def _compute_log_ratio(numerator: float, denominator: float) -> float:
    """A bounded approximation of 2 log(numerator / denominator)."""
    return 4 * (numerator - denominator) / (numerator + denominator)


@compile_inline
def _compute_centered_deviation(values: np.ndarray, end: int, slot_count: int) -> float:
    """The value half a day before `end`, less the mean of the day that is centred on it."""
    total = weight = 0.0
    for lag in range(slot_count + 1):
        if not np.isnan(values[end - lag]):
            tap = 0.5 if lag == 0 or lag == slot_count else 1.0
            total += tap * values[end - lag]
            weight += tap
    return values[end - slot_count // 2] - total / weight if weight >= 3 else np.nan


@compile_kernel
def scan_channel(
    values: np.ndarray,
    first_seconds: int,
    constants: np.ndarray,
    moments: np.ndarray,
    slot_sums: np.ndarray,
    climate_sums: np.ndarray,
    climate_knots: np.ndarray,
    origins: np.ndarray,
    leads: np.ndarray,
    row_features: np.ndarray,
    lead_features: np.ndarray,
    normalization: np.ndarray,
) -> None:
    """Advance the state arrays in place over new rows, and write their features.

    Parameters
    ----------
    values : ndarray
        The day before the new rows, followed by the new rows. NaN is missing.
    first_seconds : int
        The time of the first new row.
    moments, slot_sums, climate_sums, climate_knots : ndarray
        The state. It stays zero, as do the features, until the first observation.
    origins, leads : ndarray
        Sorted indices of new rows, and origin × lead times in steps.
    row_features : ndarray
        Output, time × feature, for as many of the last rows as it has room for.
    lead_features, normalization : ndarray
        Output, origin × lead × feature, and origin × lead × (offset, scale).
    """
    slot_count = slot_sums.shape[1]
    step_seconds = SECONDS_PER_DAY // slot_count
    row_count = len(values) - slot_count
    first_output_row = row_count - len(row_features)
    bin_taps = constants[BIN_TAPS:FAST_TAPS]
    fast_taps = constants[FAST_TAPS:SLOW_TAPS]
    slow_taps = constants[SLOW_TAPS:DECAYS]
    slow_decay = constants[SLOW_PROFILE_DECAY]
    prior_scale = constants[PRIOR_SCALE]
    prior_weight = constants[PRIOR_WEIGHT]
    slot = (first_seconds // step_seconds - 1) % slot_count
    origin_index = 0
    for row in range(row_count):
        slot = slot + 1 if slot + 1 < slot_count else 0
        value = np.float64(values[slot_count + row])
        is_observed = not np.isnan(value)
        has_started = moments[LATEST, 1] > 0
        if not (has_started or is_observed):
            continue
        seconds = first_seconds + row * step_seconds
        bin_index = seconds // BIN_SECONDS % BIN_COUNT
        if seconds % BIN_SECONDS < step_seconds:
            retention = constants[RETENTION]
            start_bin(climate_sums, climate_knots, bin_index, bin_taps, slow_taps, retention)
        if slot_count > 1:
            deviation = _compute_centered_deviation(values, slot_count + row, slot_count)
            center_slot = (slot + slot_count // 2) % slot_count
            fast_decay = constants[FAST_PROFILE_DECAY]
            _update_slot(slot_sums, FAST_PROFILE, center_slot, fast_decay, deviation)
            _update_slot(slot_sums, SLOW_PROFILE, center_slot, slow_decay, deviation)
        profile = _smooth_slots(slot_sums, SLOW_PROFILE, slot, slow_taps)
        climate_mean, _, climate_years = interpolate_knots(climate_knots, seconds, slot)

        for index in range(LATEST):
            moments[index, 1] *= constants[DECAYS + index]
        step_change = 0.0
        squared_anomaly = is_zero = np.nan
        if is_observed:
            adjusted = value - profile
            if has_started:
                step_change = (adjusted - moments[LATEST, 0]) / np.sqrt(moments[LATEST, 1])
                squared_anomaly = (adjusted - moments[BASE, 0]) ** 2
                _update_moment(moments, FAST_VARIANCE, squared_anomaly)
                _update_moment(moments, SLOW_VARIANCE, squared_anomaly)
                _update_moment(moments, STEP_VARIANCE, step_change**2)
            for index in range(MEAN_COUNT):
                _update_moment(moments, index, adjusted)
            is_zero = constants[HAS_ZERO_MASS] * (value <= 0)
            _update_moment(moments, ZERO_FRACTION, is_zero)
            _update_moment(moments, PROFILE_VARIANCE, profile**2)
            if climate_years > 0:
                _update_moment(moments, CLIMATE_ANOMALY, value - climate_mean)
            climate_sums[bin_index, slot, 0] += 1
            climate_sums[bin_index, slot, 1] += value
            climate_sums[bin_index, slot, 2] += value**2
            moments[LATEST, 0] = adjusted
            moments[LATEST, 1] = 0
        moments[LATEST, 1] += 1
        _update_slot(slot_sums, SLOT_VARIANCE, slot, slow_decay, squared_anomaly)
        _update_slot(slot_sums, SLOT_ZERO_FRACTION, slot, slow_decay, is_zero)

        base = moments[BASE, 0]
        weight = moments[SLOW_VARIANCE, 1]
        variance = weight * moments[SLOW_VARIANCE, 0] + prior_weight * prior_scale**2
        rms = np.sqrt(variance / (weight + prior_weight))
        scale = prior_scale if constants[HAS_FIXED_SCALE] else rms
        anomaly = (moments[LATEST, 0] - base) / scale
        if is_observed:
            _update_moment(moments, SKEWNESS, min(max(anomaly, -3.0), 3.0) ** 3)
        if row < first_output_row:
            continue

        step_rms = np.sqrt(moments[STEP_VARIANCE, 0])
        day_change = value - values[row]
        age_days = (moments[LATEST, 1] - 1) / slot_count
        day_count = moments[MEAN_COUNT - 1, 1] / slot_count
        output = row_features[row - first_output_row]
        output[0] = is_observed
        output[1] = anomaly
        output[2] = step_change / (step_rms + 0.05 * scale)
        output[3] = 0.0 if np.isnan(day_change) else day_change / scale
        output[4] = (moments[0, 0] - base) / scale
        output[5] = 2 * (moments[1, 0] - base) / scale
        output[6] = 2 * (moments[3, 0] - base) / scale
        output[7] = 2 * (moments[4, 0] - moments[3, 0]) / scale
        output[8] = profile / scale
        output[9] = _compute_log_ratio(rms, prior_scale)
        output[10] = _compute_log_ratio(np.sqrt(moments[FAST_VARIANCE, 0]), rms)
        output[11] = _compute_log_ratio(step_rms * np.sqrt(slot_count) / 2, rms)
        output[12] = 0.5 * _compute_log_ratio(np.sqrt(moments[PROFILE_VARIANCE, 0]), rms) + 1
        # Levels are bounded, since a station pressure can be far from sea-level values.
        output[13] = min(max((base - constants[CENTER]) / constants[EXTENT], -3.0), 3.0)
        level = (value - constants[CENTER]) / constants[EXTENT] if is_observed else 0.0
        output[14] = min(max(level, -3.0), 3.0)
        output[15] = 2 * age_days / (age_days + 0.5) + 2 * age_days / (age_days + 20)
        output[16] = 20 / (day_count + 8)
        output[17] = moments[SKEWNESS, 0] / 2
        output[18] = 2 * moments[ZERO_FRACTION, 0]
        output[19] = is_zero if is_observed else 0.0
        output[20] = 2 * climate_years / (climate_years + 1)
        output[21] = (climate_mean - base - profile) / scale if climate_years > 0 else 0.0

        while origin_index < len(origins) and origins[origin_index] <= row:
            for lead_index in range(leads.shape[1] if origins[origin_index] == row else 0):
                lead = leads[origin_index, lead_index]
                target_slot = (slot + lead) % slot_count
                target_profile = _smooth_slots(slot_sums, SLOW_PROFILE, target_slot, slow_taps)
                fast_profile = _smooth_slots(slot_sums, FAST_PROFILE, target_slot, fast_taps)
                slot_variance = _smooth_slots(slot_sums, SLOT_VARIANCE, target_slot, fast_taps)
                zero_fraction = _smooth_slots(slot_sums, SLOT_ZERO_FRACTION, target_slot, slow_taps)
                offset = base + target_profile
                same_slot_value = values[row + 1 + (lead - 1) % slot_count]
                target_mean, target_std, target_years = interpolate_knots(
                    climate_knots, seconds + lead * step_seconds, target_slot
                )
                target = lead_features[origin_index, lead_index]
                target[0] = anomaly
                target[1] = output[4]
                target[2] = output[5]
                target[3] = output[6]
                target[4] = output[7]
                target[5] = output[8]
                target[6] = target_profile / scale
                target[7] = 2 * (fast_profile - target_profile) / scale
                is_missing = np.isnan(same_slot_value)
                target[8] = output[4] if is_missing else (same_slot_value - offset) / scale
                target[9] = _compute_log_ratio(np.sqrt(slot_variance), rms)
                target[10] = 2 * zero_fraction
                if target_years > 0:
                    target[11] = (target_mean - offset) / scale
                    target[12] = moments[CLIMATE_ANOMALY, 0] / scale
                    target[13] = _compute_log_ratio(target_std, rms)
                normalization[origin_index, lead_index, 0] = offset
                normalization[origin_index, lead_index, 1] = scale
            origin_index += 1
