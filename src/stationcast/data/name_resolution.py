"""Resolution of the station and variable names that users give to indices."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from stationcast.data.auxiliary_variables import STEP_EXTREME_REASON
from stationcast.data.header_parser import split_unit
from stationcast.data.variable import Variable
from stationcast.utils.display import NameSelection
from stationcast.utils.errors import UnknownNameError, find_name_index, format_list

_KIND_ALIASES = {
    "temp": "temperature",
    "rain": "precipitation",
    "wind": "wind_speed",
    "gust": "wind_gust",
}
_KIND_DISPLAY_ORDER = (
    "temperature",
    "precipitation",
    "wind_gust",
    "wind_speed",
    "wind_direction",
    "humidity",
)


def _split_names(text: str, known_names: Sequence[str]) -> list[str]:
    """Split `text` at commas. A name may contain commas, so the longest known match is used."""
    pieces = text.split(",")
    names = []
    while pieces:
        match_lengths = (
            length
            for length in range(len(pieces), 1, -1)
            if ",".join(pieces[:length]).strip() in known_names
        )
        match_length = next(match_lengths, 1)
        names.append(",".join(pieces[:match_length]).strip())
        del pieces[:match_length]
    return [name for name in names if name]


def resolve_name_indices(
    requested: NameSelection,
    known_names: Sequence[str],
    category: str,
    aliases: Mapping[str, list[int]] | None = None,
) -> list[int]:
    """Return the indices of the `requested` names in `known_names`, without duplicates.

    A string may hold several comma-separated names, and None means all. `aliases` has lower-case
    keys. `category`, such as "station", appears in errors.
    """
    if requested is None:
        return list(range(len(known_names)))
    names = (
        _split_names(requested, known_names)
        if isinstance(requested, str)
        else list(map(str, requested))
    )
    if not names:
        raise UnknownNameError(f"No {category} was named. Choose from: {format_list(known_names)}.")
    index_by_name = {name: index for index, name in enumerate(known_names)}
    indices = []
    for name in names:
        if name in index_by_name:
            indices.append(index_by_name[name])
        elif aliases and name.casefold() in aliases:
            indices += aliases[name.casefold()]
        else:
            indices.append(find_name_index(name, known_names, category))
    return list(dict.fromkeys(indices))


def build_variable_aliases(variables: Sequence[Variable]) -> dict[str, list[int]]:
    """Map lower-case aliases (the name, the name without its unit, the kind) to variable indices.

    A kind stands for its outdoor variables that are not extremes, if it has any.
    """
    indices_by_kind: dict[str, list[int]] = defaultdict(list)
    indices_by_stem: dict[str, list[int]] = defaultdict(list)
    for index, variable in enumerate(variables):
        indices_by_kind[variable.kind].append(index)
        indices_by_stem[split_unit(variable.name)[0].casefold()].append(index)
    aliases = {}
    for kind, indices in indices_by_kind.items():
        outdoor = [index for index in indices if not variables[index].exclusion_reason] or indices
        aliases[kind] = [index for index in outdoor if not variables[index].statistic] or outdoor
    aliases |= {alias: aliases[kind] for alias, kind in _KIND_ALIASES.items() if kind in aliases}
    indices_by_name = {
        variable.name.casefold(): [index] for index, variable in enumerate(variables)
    }
    return aliases | indices_by_stem | indices_by_name


def resolve_variable_indices(requested: NameSelection, variables: Sequence[Variable]) -> list[int]:
    names = [variable.name for variable in variables]
    is_exact = requested is None or (
        not isinstance(requested, str) and set(requested) <= set(names)
    )
    return resolve_name_indices(
        requested, names, "variable", None if is_exact else build_variable_aliases(variables)
    )


def get_default_variable_indices(variables: Sequence[Variable]) -> list[int]:
    """Return the indices of the variables without an `exclusion_reason`, or else of all."""
    indices = [index for index, variable in enumerate(variables) if not variable.exclusion_reason]
    return indices or list(range(len(variables)))


def resolve_target_indices(requested: NameSelection, variables: Sequence[Variable]) -> list[int]:
    """Return the indices to forecast. A resampled temperature includes its extremes."""
    if requested is None:
        return get_default_variable_indices(variables)
    indices = resolve_variable_indices(requested, variables)
    extremes = (
        find_extreme_index(variables, index, statistic)
        for index in indices
        for statistic in ("min", "max")
    )
    return list(dict.fromkeys([*indices, *(index for index in extremes if index is not None)]))


def find_extreme_index(
    variables: Sequence[Variable], variable_index: int, statistic: str
) -> int | None:
    """Return the index of the `statistic` (min or max) of a resampled mean temperature."""
    mean = variables[variable_index]
    if mean.derived_from != "mean" or mean.kind != "temperature" or mean.statistic:
        return None
    candidates = {
        variable.name: index
        for index, variable in enumerate(variables)
        if (variable.kind, variable.statistic, variable.unit, variable.exclusion_reason)
        == (mean.kind, statistic, mean.unit, mean.exclusion_reason)
    }
    return candidates.get(f"{statistic} {mean.name}", next(iter(candidates.values()), None))


def find_step_extreme(variables: Sequence[Variable], name: str, statistic: str) -> Variable | None:
    """Return the variable with the `statistic` of temperature `name` within each subdaily step."""
    mean = next((variable for variable in variables if variable.name == name), None)
    if mean is None or (mean.kind, mean.statistic, mean.derived_from) != (
        "temperature",
        "",
        "mean",
    ):
        return None
    candidates = {
        variable.name: variable
        for variable in variables
        if (variable.kind, variable.statistic) == (mean.kind, statistic)
        and (
            variable.exclusion_reason in (mean.exclusion_reason, STEP_EXTREME_REASON)
            or name in variable.exclusion_reason
        )
    }
    return candidates.get(f"{statistic} {name}", next(iter(candidates.values()), None))


def order_for_display(variables: Sequence[Variable]) -> list[int]:
    """Return the indices of `variables`, with the most commonly requested kinds first."""

    def get_sort_key(index: int) -> tuple[int, int]:
        variable = variables[index]
        kind_rank = [*_KIND_DISPLAY_ORDER, variable.kind].index(variable.kind)
        return kind_rank, ["min", "max", ""].index(variable.statistic)

    return sorted(range(len(variables)), key=get_sort_key)
