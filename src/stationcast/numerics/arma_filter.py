"""The Kalman filter of a seasonal ARIMA model, and the optimiser of its likelihood.

The state is the next r forecasts (Akaike's form). Its covariance, in units of the innovation
variance, is ψψ' plus an excess due to a finite or incomplete history. Once the excess has decayed
to zero (the steady state), a step costs O(r) instead of O(r²).

`order_array` is (p, q, P, Q, m). The parameters are partial autocorrelations in that order, then
regression coefficients. Box constraints on them keep the model stationary and invertible.

These kernels share a file because numba's cache does not detect changes in other files.
"""

import numpy as np

from stationcast.numerics.arrays import Array
from stationcast.numerics.jit import compile_inline, compile_kernel, compile_subroutine

DIFFUSE_VARIANCE = 1e6  # prior variance of the values before a differenced series starts, as in R
DIFFUSE_VARIANCE_THRESHOLD = 1e4  # an observation above it is left out of the likelihood
_STEADY_STATE_TOLERANCE = 1e-9
MAX_AR_PARTIAL_AUTOCORRELATION = 0.9999


@compile_subroutine
def _allocate_zeros(count: int) -> Array:
    return np.zeros(count)


@compile_subroutine
def _solve_in_place(matrix: Array, vector: Array, size: int) -> None:
    """Solve by Gaussian elimination on a flat row-major matrix. The solution replaces `vector`."""
    for i in range(size):
        pivot = i
        for j in range(i + 1, size):
            if abs(matrix[j * size + i]) > abs(matrix[pivot * size + i]):
                pivot = j
        for k in range(size):
            a = i * size + k
            b = pivot * size + k
            matrix[a], matrix[b] = matrix[b], matrix[a]
        vector[i], vector[pivot] = vector[pivot], vector[i]
        for j in range(size):
            factor = matrix[j * size + i] / matrix[i * size + i]
            if j != i and factor != 0:
                for k in range(i, size):
                    matrix[j * size + k] -= factor * matrix[i * size + k]
                vector[j] -= factor * vector[i]
    for i in range(size):
        vector[i] /= matrix[i * size + i]


@compile_kernel
def build_lag_polynomial(partials: Array, start_index: int, order: int, period: int) -> Array:
    """Convert partial autocorrelations to a lag polynomial, including its leading 1."""
    polynomial = _allocate_zeros(order * period + 1)
    previous = _allocate_zeros(order + 1)
    polynomial[0] = 1.0
    for k in range(1, order + 1):
        for j in range(k):
            previous[j] = polynomial[j * period]
        for j in range(1, k + 1):
            polynomial[j * period] -= partials[start_index + k - 1] * previous[k - j]
    return polynomial


@compile_subroutine
def _compute_polynomial_product(a: Array, b: Array) -> Array:
    product = _allocate_zeros(len(a) + len(b) - 1)
    for i in range(len(a)):
        for j in range(len(b)):
            product[i + j] += a[i] * b[j]
    return product


@compile_subroutine
def _compute_polynomial_quotient(numerator: Array, denominator: Array, count: int) -> Array:
    quotient = _allocate_zeros(count)
    for i in range(count):
        value = numerator[i] if i < len(numerator) else 0.0
        for j in range(1, min(i + 1, len(denominator))):
            value -= denominator[j] * quotient[i - j]
        quotient[i] = value
    return quotient


@compile_subroutine
def _compute_autocovariances(ar: Array, ma: Array, psi: Array) -> Array:
    ar_size = len(ar)
    gamma = _allocate_zeros(max(len(psi), len(ar)))
    for k in range(len(ma)):
        for j in range(k, len(ma)):
            gamma[k] += ma[j] * psi[j - k]
    matrix = _allocate_zeros(ar_size * ar_size)
    for k in range(ar_size):
        for j in range(ar_size):
            matrix[k * ar_size + abs(k - j)] += ar[j]
    _solve_in_place(matrix, gamma, ar_size)
    for k in range(ar_size, len(gamma)):
        for j in range(1, ar_size):
            gamma[k] -= ar[j] * gamma[k - j]
    return gamma


@compile_kernel
def build_state_space(
    parameters: Array, order_array: Array, differencing: Array
) -> tuple[Array, Array, Array]:
    """Return the recursion that extends the state, the ψ weights, and the initial excess."""
    p = order_array[0]
    q = order_array[1]
    seasonal_p = order_array[2]
    seasonal_q = order_array[3]
    period = order_array[4]
    one = period // period  # a literal 1 would compile `build_lag_polynomial` again
    ar = _compute_polynomial_product(
        build_lag_polynomial(parameters, one - 1, p, one),
        build_lag_polynomial(parameters, p + q, seasonal_p, period),
    )
    ma = _compute_polynomial_product(
        build_lag_polynomial(parameters, p, q, one),
        build_lag_polynomial(parameters, p + q + seasonal_p, seasonal_q, period),
    )
    integrated_ar = _compute_polynomial_product(ar, differencing)
    state_size = max(len(integrated_ar) - 1, len(ma))
    recursion = _allocate_zeros(state_size)
    for j in range(1, len(integrated_ar)):
        recursion[state_size - j] = -integrated_ar[j]
    psi = _compute_polynomial_quotient(ma, ar, state_size)
    gamma = _compute_autocovariances(ar, ma, psi)
    excess_covariance = _allocate_zeros(state_size * state_size)
    for lag in range(state_size):
        value = gamma[lag]
        for i in range(state_size - lag):
            value -= psi[i] * psi[i + lag]
            excess_covariance[i * state_size + i + lag] = excess_covariance[
                (i + lag) * state_size + i
            ] = value
    differencing_degree = len(differencing) - 1
    for stride, cross_stride in (
        (state_size, one),
        (one, state_size),
    ):  # undo the differencing on both axes
        for j in range(1, state_size):
            for lag in range(1, min(j, differencing_degree) + 1):
                if differencing[lag] != 0:
                    for i in range(state_size):
                        index = j * stride + i * cross_stride
                        excess_covariance[index] -= (
                            differencing[lag] * excess_covariance[index - lag * stride]
                        )
    for lag in range(1, differencing_degree + 1):
        initial_response = _compute_polynomial_quotient(
            differencing[lag:], differencing, state_size
        )
        for i in range(state_size):
            for j in range(state_size):
                excess_covariance[i * state_size + j] += (
                    DIFFUSE_VARIANCE * initial_response[i] * initial_response[j]
                )
    return recursion, _compute_polynomial_quotient(ma, integrated_ar, state_size), excess_covariance


@compile_inline
def _advance_excess_covariance(
    recursion: Array, psi: Array, excess_covariance: Array, is_observed: bool, work: Array
) -> float:
    """Advance the excess covariance by one step in place, and return its trace.

    Indices are unsigned, which avoids the negative-index check and lets the loops use SIMD.
    """
    state_size = np.uint64(len(psi))
    one = np.uint64(1)
    weight = 1 / (excess_covariance[0] + 1) if is_observed else 0.0
    for i in range(state_size):
        work[i], work[state_size + i] = excess_covariance[i] + psi[i], 0.0
    for i in range(state_size):
        row = i * state_size
        psi_i = psi[i]
        gain = work[i] * weight
        factor = recursion[i]
        if factor != 0:
            for j in range(state_size):
                work[state_size + j] += factor * (
                    excess_covariance[row + j] + psi_i * psi[j] - gain * work[j]
                )
        if i:
            shifted_row = row - state_size - one
            for j in range(one, state_size):
                excess_covariance[shifted_row + j] = (
                    excess_covariance[row + j] + psi_i * psi[j] - gain * work[j]
                )
    corner = 0.0
    trace = 0.0
    last = state_size - one
    for i in range(state_size):
        corner += recursion[i] * work[state_size + i]
    for i in range(last):
        excess_covariance[i * state_size + last] = excess_covariance[last * state_size + i] = work[
            state_size + i + one
        ]
        trace += excess_covariance[i * state_size + i]
    excess_covariance[last * state_size + last] = corner
    return trace + corner


@compile_inline
def _unpack_six_elements(
    array: Array, shift: int
) -> tuple[float, float, float, float, float, float]:
    count = len(array) - shift
    return (
        array[shift] if count > 0 else 0.0,
        array[shift + 1] if count > 1 else 0.0,
        array[shift + 2] if count > 2 else 0.0,
        array[shift + 3] if count > 3 else 0.0,
        array[shift + 4] if count > 4 else 0.0,
        array[shift + 5] if count > 5 else 0.0,
    )


@compile_inline
def _run_steady_state_filter(
    series: Array,
    start: int,
    stop: int,
    recursion: Array,
    psi: Array,
    state: Array,
    innovations: Array,
) -> int:
    """Filter up to `stop` or the next NaN, and return that row.

    The state has at most six elements, which stay in registers.
    """
    state_size = len(psi)
    s0, s1, s2, s3, s4, s5 = _unpack_six_elements(state, state_size - state_size)
    r0, r1, r2, r3, r4, r5 = _unpack_six_elements(recursion, state_size - state_size)
    g0, g1, g2, g3, g4, _ = _unpack_six_elements(psi, state_size // state_size)
    last_gain = r0 + r1 * g0 + r2 * g1 + r3 * g2 + r4 * g3 + r5 * g4
    t = start
    while t < stop and not np.isnan(series[t]):
        innovations[t] = innovation = series[t] - s0
        last_forecast = (
            r0 * s0 + r1 * s1 + r2 * s2 + r3 * s3 + r4 * s4 + r5 * s5 + last_gain * innovation
        )
        s0 = last_forecast if state_size == 1 else s1 + g0 * innovation
        s1 = last_forecast if state_size == 2 else s2 + g1 * innovation
        s2 = last_forecast if state_size == 3 else s3 + g2 * innovation
        s3 = last_forecast if state_size == 4 else s4 + g3 * innovation
        s4 = last_forecast if state_size == 5 else s5 + g4 * innovation
        s5 = last_forecast if state_size == 6 else 0.0
        t += 1
    for i, value in enumerate((s0, s1, s2, s3, s4, s5)):
        if i < state_size:
            state[i] = value
    return t


@compile_kernel
def run_filter(
    series: Array,
    recursion: Array,
    psi: Array,
    state: Array,
    excess_covariance: Array,
    origins: Array,
    forecast_weights: Array,
    means: Array,
    excess_variances: Array,
    innovations: Array,
) -> tuple[float, int]:
    """Filter `series`, updating `state` and `excess_covariance` in place.

    At each of the sorted `origins`, the rows of `forecast_weights` map the state to `means`, and
    the excess to `excess_variances` (all three are flat). `innovations` receives the standardised
    innovations. Return the sum of the log variances, and the number of observations in that sum.
    """
    state_size = len(psi)
    lead_count = len(forecast_weights) // len(psi)
    work = _allocate_zeros(2 * state_size)
    is_steady = True
    log_variance_sum = 0.0
    observation_count = 0
    origin_index = 0
    for i in range(state_size):
        is_steady &= excess_covariance[i * state_size + i] == 0
    t = origin_index
    variance_product = 1.0
    while t < len(series):
        if is_steady and state_size <= 6:
            stop = origins[origin_index] if origin_index < len(origins) else len(series) - 1
            next_row = _run_steady_state_filter(series, t, stop, recursion, psi, state, innovations)
            observation_count = observation_count + next_row - t
            t = next_row
        innovation = series[t] - state[0]
        is_observed = not np.isnan(innovation)
        innovations[t] = innovation
        if not is_observed:
            innovation = 0.0
        if is_steady and is_observed:
            observation_count += 1
        else:
            variance = excess_covariance[0] + 1
            if is_observed and variance < DIFFUSE_VARIANCE_THRESHOLD:
                innovations[t] = innovation / np.sqrt(variance)
                # Logarithms are slow, so take one only before the product overflows.
                variance_product *= variance
                if variance_product > 1e100:
                    log_variance_sum = log_variance_sum + np.log(variance_product)
                    variance_product = 1.0
                observation_count += 1
            else:
                innovations[t] = np.nan
            innovation /= variance
            for i in range(state_size):
                state[i] += excess_covariance[i] * innovation
            is_steady = (
                _advance_excess_covariance(recursion, psi, excess_covariance, is_observed, work)
                < _STEADY_STATE_TOLERANCE
            )
            if is_steady:
                for i in range(state_size * state_size):
                    excess_covariance[i] = 0.0
        last_forecast = recursion[0] * (state[0] + innovation)
        for i in range(1, state_size):
            value = state[i] + psi[i] * innovation
            state[i - 1] = value
            last_forecast += recursion[i] * value
        state[state_size - 1] = last_forecast
        if origin_index < len(origins) and origins[origin_index] == t:
            for lead in range(lead_count):
                mean = 0.0
                excess_variance = 0.0
                offset = lead * state_size
                for i in range(state_size):
                    mean += forecast_weights[offset + i] * state[i]
                    if not is_steady and forecast_weights[offset + i] != 0:
                        for j in range(state_size):
                            excess_variance += (
                                forecast_weights[offset + i]
                                * excess_covariance[i * state_size + j]
                                * forecast_weights[offset + j]
                            )
                means[origin_index * lead_count + lead] = mean
                excess_variances[origin_index * lead_count + lead] = excess_variance
            origin_index += 1
        t += 1
    return log_variance_sum + np.log(variance_product), observation_count


@compile_kernel
def compute_scaled_innovations(
    parameters: Array,
    series: Array,
    regressors: Array,
    order_array: Array,
    differencing: Array,
    out: Array,
) -> tuple[float, float, int]:
    """Write innovations to `out`, scaled so that least squares maximises the exact likelihood.

    Return their sum of squares, the innovation variance, and the number of observations.
    """
    row_count = len(series)
    arma_count = order_array[0] + order_array[1] + order_array[2] + order_array[3]
    if arma_count < len(parameters):
        for t in range(row_count):
            out[t] = series[t]
        for j in range(len(parameters) - arma_count):
            for t in range(row_count):
                out[t] -= parameters[arma_count + j] * regressors[j * row_count + t]
        series = out
    recursion, psi, excess_covariance = build_state_space(parameters, order_array, differencing)
    empty = out[:0]
    log_variance_sum, observation_count = run_filter(
        series,
        recursion,
        psi,
        _allocate_zeros(len(psi)),
        excess_covariance,
        order_array[:0],
        empty,
        empty,
        empty,
        out,
    )
    factor = np.exp(log_variance_sum / (2 * max(observation_count, 1)))
    sum_of_squares = 0.0
    for t in range(row_count):
        out[t] = 0.0 if np.isnan(out[t]) else out[t] * factor
        sum_of_squares += out[t] * out[t]
    return sum_of_squares, sum_of_squares / factor**2 / max(observation_count, 1), observation_count


@compile_subroutine
def _compute_dot_product(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compile_kernel
def maximize_likelihood(
    parameters: Array,
    limits: Array,
    series: Array,
    regressors: Array,
    order_array: Array,
    differencing: Array,
    tolerance: float,
    max_iterations: int,
) -> tuple[float, float, int]:
    """Run Levenberg-Marquardt on `parameters` in place, within ±`limits`.

    Stop when the log-likelihood improves by less than `tolerance`. Return the result of
    `compute_scaled_innovations` at the optimum.
    """
    parameter_count = len(parameters)
    row_count = len(series)
    innovations = _allocate_zeros(row_count)
    trial_innovations = _allocate_zeros(row_count)
    jacobian = _allocate_zeros(parameter_count * row_count)
    trial_parameters = _allocate_zeros(parameter_count)
    step = _allocate_zeros(parameter_count)
    gradient = _allocate_zeros(parameter_count)
    hessian = _allocate_zeros(parameter_count * parameter_count)
    damped_hessian = _allocate_zeros(parameter_count * parameter_count)
    best_result = compute_scaled_innovations(
        parameters, series, regressors, order_array, differencing, innovations
    )
    damping = 1e-4
    for _ in range(max_iterations if parameter_count else 0):
        for i in range(parameter_count):
            original_value = parameters[i]
            derivative = jacobian[i * row_count : (i + 1) * row_count]
            perturbation = -1e-6 if original_value > 0 else 1e-6
            parameters[i] += perturbation
            compute_scaled_innovations(
                parameters, series, regressors, order_array, differencing, derivative
            )
            parameters[i] = original_value
            for t in range(row_count):
                derivative[t] = (derivative[t] - innovations[t]) / perturbation
            gradient[i] = _compute_dot_product(derivative, innovations)
            for j in range(i + 1):
                product = _compute_dot_product(
                    derivative, jacobian[j * row_count : (j + 1) * row_count]
                )
                hessian[i * parameter_count + j] = hessian[j * parameter_count + i] = product
        improvement = 0.0
        for _ in range(12):
            for i in range(parameter_count):
                for j in range(parameter_count):
                    damped_hessian[i * parameter_count + j] = hessian[i * parameter_count + j]
                is_at_limit = abs(parameters[i]) >= limits[i] and gradient[i] * parameters[i] < 0
                damped_hessian[i * parameter_count + i] += (
                    1e30
                    if is_at_limit
                    else damping * (damped_hessian[i * parameter_count + i] + best_result[0])
                )
                step[i] = -gradient[i]
            _solve_in_place(damped_hessian, step, parameter_count)
            for i in range(parameter_count):
                trial_parameters[i] = min(max(parameters[i] + step[i], -limits[i]), limits[i])
            trial_result = compute_scaled_innovations(
                trial_parameters, series, regressors, order_array, differencing, trial_innovations
            )
            if trial_result[0] < best_result[0] and trial_result[2] >= best_result[2]:
                improvement = 0.5 * best_result[2] * np.log(best_result[0] / trial_result[0])
                best_result, innovations, trial_innovations = (
                    trial_result,
                    trial_innovations,
                    innovations,
                )
                for i in range(parameter_count):
                    parameters[i] = trial_parameters[i]
                damping = max(damping / 8, 1e-9)
                break
            damping = max(damping * 8, 1e-4)
        if improvement < tolerance:
            break
    return best_result
