from .api.backtest import Backtest as Backtest, backtest as backtest
from .api.cleaning import Cleaned as Cleaned, clean as clean
from .api.exploration import Exploration as Exploration, explore as explore
from .api.fit import fit as fit, forecast as forecast
from .api.fitted import Fitted as Fitted, load as load
from .api.forecast import Forecast as Forecast
from .api.health import health as health
from .api.observations import Observations as Observations, read as read
from .api.reporting import write_report as write_report
from .api.sample import demo as demo, sample as sample
from .data.station import Station as Station
from .evaluation.event_metrics import event_scores as event_scores, reliability as reliability
from .evaluation.external_forecasts import Forecaster as Forecaster
from .evaluation.tuning import Tuning as Tuning, tune as tune
from .models.arima import Arima as Arima
from .models.base import Model as Model
from .models.baselines import Climatology as Climatology, Persistence as Persistence
from .models.hybrid.model import Hybrid as Hybrid
from .models.lstm.model import Lstm as Lstm
from .models.var import Var as Var
from .nwp.reader import read_guidance as read_guidance
from .parallel.sources import Partitioned as Partitioned
from .qc.health.results import Health as Health
from .utils.errors import InputError as InputError
from .utils.notes import Note as Note

__version__: str
