"""The stored name of every class and field in a saved model.

A stored name never changes within a format. To rename an attribute, map its new name to its stored
key in `RENAMED_FIELDS`. The schema snapshot in tests/compatibility fails until that is done.
"""

from stationcast.data.accumulation import Accumulation, Gauge
from stationcast.data.grid import Grid
from stationcast.data.observations import Observations, ReadOptions
from stationcast.data.rain_reports import RainColumn, RainReports, Reports
from stationcast.data.station import Station
from stationcast.data.variable import Variable
from stationcast.models.arima import Arima, ArimaParameters, ArimaState
from stationcast.models.base import ForecastSpec
from stationcast.models.baselines import (
    Climatology,
    ClimatologyState,
    Persistence,
    PersistenceParameters,
    PersistenceState,
)
from stationcast.models.hybrid.combination import HybridParameters, StationFit
from stationcast.models.hybrid.feature_config import FeatureConfig
from stationcast.models.hybrid.first_stage import FirstStage, FirstStageState
from stationcast.models.hybrid.lag_features import LagFilters, LagFilterState
from stationcast.models.hybrid.model import Hybrid, HybridState, StationState
from stationcast.models.hybrid.neighbours import NeighbourModel
from stationcast.models.lstm.ensemble import LearningCurve, LstmEnsemble
from stationcast.models.lstm.model import Lstm, LstmParameters, LstmState
from stationcast.models.var import Var, VarLayout, VarParameters
from stationcast.numerics.arima import ArimaFilterState, ArimaFit, ArimaOrders
from stationcast.numerics.cycles import HarmonicClimatology, Harmonics
from stationcast.numerics.daylight import ClearSkyModel
from stationcast.numerics.dynamic_linear_model import DynamicLinearModel, KalmanState
from stationcast.numerics.lstm import LstmLayer, LstmWeights
from stationcast.numerics.var_filter import VarProcess, VarState
from stationcast.nwp.runs import Guidance, Runs
from stationcast.pipeline.checkpoint import CheckpointedGroup, ScanState
from stationcast.pipeline.config import ForecastConfig
from stationcast.pipeline.predict import Pipeline, PipelineState
from stationcast.postprocessing.adaptive_coverage import CoverageController, PendingIntervals
from stationcast.postprocessing.calibrator import Calibrator
from stationcast.postprocessing.calms import CalmCensoring
from stationcast.postprocessing.distributions import (
    CalibrationContext,
    CircularDistribution,
    HurdleModel,
    NwpHurdleModel,
    PrecipitationFeatures,
    PrecipitationPrior,
    QuantileRegression,
)
from stationcast.postprocessing.mos.mlp import DenseLayer, MlpConfig, MlpEnsemble
from stationcast.postprocessing.mos.model import MosModel
from stationcast.postprocessing.mos.multimodel_mean import MultiModelCombiner
from stationcast.postprocessing.mos.predictors import MosPrior
from stationcast.postprocessing.mos.regression import (
    CovariateScaler,
    LinearCorrection,
    RegressionConfig,
)
from stationcast.postprocessing.mos.residual_model import (
    ResidualModel,
    ResidualModelState,
)
from stationcast.postprocessing.mos.variable_mapping import ColumnMatch, VariableMapping
from stationcast.postprocessing.shrinkage import Shrinkage
from stationcast.preprocessing.adaptive_climatology import (
    AdaptiveClimatology,
    AdaptiveClimatologyState,
)
from stationcast.preprocessing.standardization import AnomalyTransformer
from stationcast.preprocessing.state_space_components import CosineBasis
from stationcast.qc.anomaly_test import AnomalyTest
from stationcast.qc.barometer_reset import BarometerResetTest
from stationcast.qc.health.comparison import ReferenceComparison
from stationcast.qc.health.online_monitor import MonitorState, SensorMonitor
from stationcast.qc.persistence_test import PersistenceTest
from stationcast.qc.quality_control import QcState, QualityControl
from stationcast.qc.rolling_baseline import RollingBaseline
from stationcast.qc.spike_test import SpikeTest
from stationcast.qc.station_checks import CheckState, StationChecks
from stationcast.serialization.saved_model import SavedModel

TAGS: dict[type, str] = {
    SavedModel: "saved_model",
    ForecastConfig: "plan",
    CheckpointedGroup: "group",
    ScanState: "scan_state",
    QualityControl: "quality_control",
    StationChecks: "station_checks",
    AnomalyTransformer: "encoder",
    ClearSkyModel: "sun",
    HarmonicClimatology: "cycles",
    Harmonics: "harmonics",
    RollingBaseline: "rolling_baseline",
    PersistenceTest: "persistence_test",
    SpikeTest: "spike_test",
    AnomalyTest: "anomaly_test",
    BarometerResetTest: "barometer_test",
    SensorMonitor: "monitor",
    ReferenceComparison: "comparison",
    Pipeline: "pipeline",
    Hybrid: "hybrid",
    Arima: "arima",
    Var: "var",
    Lstm: "lstm",
    Persistence: "persistence",
    Climatology: "climatology",
    ForecastSpec: "task",
    Variable: "variable",
    Accumulation: "accrual",
    Grid: "grid",
    HybridParameters: "hybrid_parameters",
    FeatureConfig: "hybrid_design",
    LagFilters: "memory_filters",
    StationFit: "station_fit",
    FirstStage: "first_stage",
    VarProcess: "var_process",
    ArimaFit: "arima_fit",
    ArimaOrders: "orders",
    NeighbourModel: "neighbourhood",
    LstmEnsemble: "ensemble",
    LstmWeights: "lstm_weights",
    LstmLayer: "lstm_layer",
    LearningCurve: "learning_curve",
    ArimaParameters: "arima_parameters",
    VarParameters: "var_parameters",
    VarLayout: "var_layout",
    LstmParameters: "lstm_parameters",
    PersistenceParameters: "persistence_errors",
    Calibrator: "decoder",
    CalibrationContext: "calibration_context",
    QuantileRegression: "continuous",
    HurdleModel: "intermittent",
    PrecipitationFeatures: "wetness",
    NwpHurdleModel: "guided_rain",
    PrecipitationPrior: "not_yet_seen",
    CircularDistribution: "circular",
    CalmCensoring: "calm_censoring",
    AdaptiveClimatology: "running_normal",
    CosineBasis: "waves",
    DynamicLinearModel: "drifting_regression",
    Shrinkage: "shrinkage",
    CoverageController: "range_control",
    MosModel: "guided_stage",
    VariableMapping: "columns",
    ColumnMatch: "match",
    MultiModelCombiner: "consensus",
    ResidualModel: "misses",
    MosPrior: "guidance_prior",
    CovariateScaler: "extras",
    LinearCorrection: "correction",
    RegressionConfig: "regression_config",
    MlpEnsemble: "feed_forward",
    MlpConfig: "mlp_config",
    DenseLayer: "layer",
    Observations: "record",
    Station: "station",
    ReadOptions: "reading",
    Gauge: "gauge",
    RainReports: "rain_reports",
    RainColumn: "rain_column",
    Reports: "reports",
    QcState: "qc_state",
    CheckState: "check_state",
    MonitorState: "monitor_state",
    PipelineState: "pipeline_state",
    HybridState: "hybrid_state",
    StationState: "station_state",
    FirstStageState: "first_stage_state",
    VarState: "var_state",
    ArimaFilterState: "filter_state",
    LagFilterState: "memory_state",
    ArimaState: "arima_state",
    LstmState: "lstm_state",
    PersistenceState: "last_period",
    ClimatologyState: "past_years",
    AdaptiveClimatologyState: "normal_state",
    KalmanState: "belief",
    PendingIntervals: "ledger",
    ResidualModelState: "misses_state",
    Guidance: "guidance",
    Runs: "runs",
}

# Attribute name to stored key, where the two differ.
RENAMED_FIELDS: dict[type, dict[str, str]] = {
    SavedModel: {
        "config": "plan",
        "pending_observations": "waiting",
        "holdout_row": "tried_row",
        "quantile_levels": "knot_levels",
        "seconds_per_year": "seconds_in_year",
    },
    ForecastConfig: {"accepts_new_stations": "network"},
    CheckpointedGroup: {
        "observations": "record",
        "first_observation_rows": "first_readings",
        "initial_fit_row": "first_fit",
    },
    StationChecks: {
        "range_limits": "ranges",
        "transformer": "encoder",
        "ordered_pairs": "pairs",
        "pair_margins": "margins",
    },
    AnomalyTransformer: {
        "transform_types": "shapes",
        "variable_indices": "sources",
        "constant_values": "levels",
        "clear_sky_models": "suns",
        "climatology": "cycles",
    },
    ClearSkyModel: {
        "coefficients": "slopes",
        "max_log_odds": "noon",
        "night_log_odds": "dusk",
        "twilight_fraction": "twilight",
    },
    HarmonicClimatology: {
        "mean_coefficients": "mean",
        "std_coefficients": "spread",
        "min_std": "least_spread",
    },
    Harmonics: {
        "yearly_count": "yearly",
        "daily_count": "daily",
        "yearly_interaction_count": "mixed_yearly",
        "daily_interaction_count": "mixed_daily",
    },
    RollingBaseline: {"smoothing_factors": "rates"},
    SensorMonitor: {"confirmation_threshold": "clear"},
    ReferenceComparison: {
        "error_type": "form",
        "min_reading_counts": "needed",
        "reference_indices": "references",
        "offset_coefficients": "offsets",
        "ratio_floors": "floors",
        "residual_medians": "centres",
        "residual_std": "noise",
        "day_weights": "weights",
        "fault_sizes": "changes",
        "missed_rain_probability": "missed_rain",
        "saturation_limits": "rest",
        "flat_persistence": "staying",
    },
    Pipeline: {
        "spec": "task",
        "training_grid": "trained",
        "transformers": "encoders",
        "calibrators": "decoders",
        "adaptive_climatologies": "normals",
        "donor_stations": "lenders",
        "coverage_controller": "control",
        "mos_model": "guided",
    },
    ForecastSpec: {
        "station_count": "stations",
        "channel_names": "channels",
        "target_channels": "targets",
        "intermittent_mask": "intermittent",
        "has_yearly_cycle": "yearly",
        "has_daily_cycle": "daily",
    },
    Variable: {
        "is_unit_assumed": "assumed",
        "candidate_units": "doubt",
        "accumulation": "accrual",
        "derived_from": "source",
        "exclusion_reason": "aside",
    },
    Grid: {"utc_offset": "offset", "is_naive": "naive"},
    HybridParameters: {
        "feature_config": "design",
        "station_fits": "stations",
        "pooled_station_count": "pool",
        "max_neighbour_anomaly": "most_neighbour_anomaly",
    },
    FeatureConfig: {
        "anchor_leads": "anchors",
        "calendar_harmonics": "calendar",
        "lag_filters": "memory",
        "moving_average_count": "averages_used",
        "interaction_channel_count": "multiplied",
        "max_interaction_anomaly": "most_factor",
        "clipped_mean_square": "mean_square",
        "change_scale": "change_gain",
        "station_indicator_scale": "station_gain",
        "linear_residual_fraction": "relearned",
    },
    LagFilters: {"lag_count": "lags", "diurnal_decays": "rhythm_decays"},
    StationFit: {
        "first_stage": "stage",
        "neighbour_model": "neighbourhood",
        "rmse": "size",
        "rmse_without_neighbours": "size_alone",
    },
    FirstStage: {
        "imputer": "filler",
        "arima_fits": "arimas",
        "direct_coefficients": "direct",
        "iterated_coefficients": "iterated",
    },
    VarProcess: {"coefficients": "slopes", "noise_covariance": "noise"},
    ArimaFit: {"observation_count": "count"},
    NeighbourModel: {
        "regression_coefficients": "implied",
        "principal_components": "patterns",
        "selected_cell_indices": "singles",
        "cell_weights": "shares",
        "correction_coefficients": "slopes",
    },
    LstmEnsemble: {
        "learning_curves": "curves",
        "max_input": "most_input",
        "max_log_scale": "most_log_scale",
    },
    LstmWeights: {"readout_weights": "readout"},
    LearningCurve: {
        "update_counts": "updates",
        "training_losses": "training",
        "validation_losses": "validation",
    },
    ArimaParameters: {"target_fits": "fits", "regressor_fits": "drivers", "epoch_seconds": "epoch"},
    VarParameters: {
        "lag_count": "lags",
        "information_criteria": "criteria",
        "deterministic_coefficients": "loadings",
    },
    VarLayout: {
        "endogenous_channels": "explained",
        "exogenous_channels": "drivers",
        "differenced_mask": "differenced",
        "epoch_seconds": "epoch",
    },
    LstmParameters: {
        "imputer": "filler",
        "calendar_harmonics": "calendar",
        "anchor_leads": "anchors",
        "rmse": "typical",
    },
    PersistenceParameters: {"error_variance": "variance"},
    Calibrator: {
        "transformer": "encoder",
        "distributions": "forms",
        "calm_censorings": "calms",
        "scale_inflation": "inflation",
        "ordered_pairs": "pairs",
        "has_fixed_location": "steady",
        "uses_location_as_mean": "literal_mean",
    },
    CalibrationContext: {"lead_decay": "nearness", "calendar_harmonics": "calendar"},
    QuantileRegression: {
        "scale_coefficients": "width",
        "quantile_coefficients": "shape",
        "anomaly_bounds": "levels",
        "max_log_scale": "widest",
    },
    HurdleModel: {
        "features": "wetness",
        "occurrence_coefficients": "occurrence",
        "amount_coefficients": "amount",
        "ratio_quantiles": "ratios",
        "min_log_amount": "smallest",
        "max_log_amount": "largest",
    },
    PrecipitationFeatures: {
        "transformed_mean": "typical",
        "max_ratio": "most_ratio",
        "log_offset": "offset",
        "anomaly_bounds": "levels",
    },
    NwpHurdleModel: {
        "reference_amount": "usual_amount",
        "occurrence_coefficients": "occurrence",
        "amount_coefficients": "amount",
        "ratio_quantiles": "ratios",
        "amount_offset": "drizzle",
    },
    PrecipitationPrior: {"nonzero_probability": "chance", "amount_quantiles": "amounts"},
    CircularDistribution: {"resultant_lengths": "lengths", "error_quantiles": "errors"},
    AdaptiveClimatology: {
        "basis": "waves",
        "dlm": "regression",
        "variance_weights": "spread_shares",
        "variance_decay": "spread_decay",
        "max_anomaly": "most_anomaly",
    },
    DynamicLinearModel: {
        "persistent_mask": "lasting",
        "noise_variances": "noise",
        "initial_means": "first_means",
    },
    Shrinkage: {"model_weights": "weights", "prior_scales": "scales"},
    CoverageController: {
        "prior_sample_size": "trust",
        "coverage_levels": "covers",
        "interval_scales": "stretches",
        "coverage_tolerance": "chance_miss",
    },
    MosModel: {
        "variable_mapping": "columns",
        "multimodel_combiner": "consensus",
        "residual_model": "misses",
        "calendar_harmonics": "calendar",
        "covariate_scaler": "extras",
        "covariate_only_mask": "informed",
        "mlp": "network",
        "calibrators": "decoders",
        "training_days": "days",
        "available_run_days": "days_offered",
    },
    VariableMapping: {"covariate_names": "extras"},
    ColumnMatch: {"offset": "shift"},
    MultiModelCombiner: {
        "bias_coefficients": "biases",
        "age_knots_days": "ages",
        "daily_weight_decay": "fading",
    },
    ResidualModel: {"bias_filter": "bias", "residual_stds": "sizes", "spec": "task"},
    MosPrior: {
        "half_weight_age_days": "half_life",
        "age_exponent": "steepness",
        "daily_error_growth": "growth",
        "bias_std": "doubt_of_bias",
        "unguided_odds": "record_odds",
        "rain_bandwidth_hours": "rain_hours",
        "smoothing_bandwidth_hours": "nearby_hours",
    },
    CovariateScaler: {"mean": "centre", "std": "size", "saturation_limit": "most_weather"},
    LinearCorrection: {
        "location_coefficients": "slopes",
        "scale_coefficients": "scale",
        "source_count": "sources",
    },
    MlpEnsemble: {"blend_weights": "shares", "source_count": "sources"},
    Observations: {
        "empty_columns": "blank",
        "station_metadata": "places",
        "read_options": "reading",
    },
    ReadOptions: {"date_order": "dates"},
    Gauge: {"accumulation": "accrual", "earlier_accumulation": "earlier_accrual"},
    RainColumn: {"reports_by_station": "stations"},
    CheckState: {"persistence": "repeats", "frozen_run_length": "frozen_run"},
    MonitorState: {"pending_values": "values", "pending_flags": "flags", "cusum_totals": "totals"},
    PipelineState: {
        "model_state": "model",
        "observation_ages": "ages",
        "climatology_states": "normals",
        "pending_intervals": "ledger",
        "residual_state": "misses",
        "guided_pending_intervals": "guided_ledger",
    },
    HybridState: {"station_states": "stations", "hidden_state": "hidden"},
    StationState: {"first_stage_state": "stage", "neighbour_state": "neighbours"},
    FirstStageState: {"imputer_state": "filler", "arima_states": "arimas", "lag_state": "memory"},
    VarState: {"missing_indices": "unsure"},
    ArimaFilterState: {"excess_covariance": "excess"},
    ArimaState: {"target_states": "fits", "regressor_states": "drivers"},
    LstmState: {"imputer_state": "filler", "hidden_state": "hidden"},
    ClimatologyState: {"yearly_totals": "totals"},
    AdaptiveClimatologyState: {"kalman_state": "belief", "squared_anomaly_sums": "squares"},
    PendingIntervals: {"intervals": "ranges", "coverage_sums": "tally"},
    ResidualModelState: {"bias_states": "biases", "residual_ages": "ages", "model_state": "model"},
    Guidance: {"inferred_timezones": "clocks", "is_complete": "complete"},
    Runs: {"valid_times": "valid", "available_times": "available"},
}

# These serve only the run that read the file, and take their defaults on loading.
UNSAVED_FIELDS: dict[type, set[str]] = {
    Variable: {"backfills"},
    Observations: {"first_source_rows"},
    RainReports: {"is_truncated", "blank_spell_counts"},
}
