"""Attribution texts that must accompany each service's data."""

OPEN_METEO_ATTRIBUTION = (
    "Weather models' data are from Open-Meteo (https://open-meteo.com), under CC BY 4.0 "
    "(https://creativecommons.org/licenses/by/4.0/), and were changed to suit the station."
)
