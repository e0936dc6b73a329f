"""Progress messages on the `stationcast` logger, which the CLI displays."""

import logging

logger = logging.getLogger("stationcast")


def log_progress(message: str) -> None:
    logger.info(message)


def log_warning(message: str) -> None:
    """Log a warning that the user needs before a long computation, and not after it."""
    logger.warning(message)
