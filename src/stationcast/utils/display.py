"""HTML display of the public objects in a notebook."""

from __future__ import annotations

from collections.abc import Sequence
from html import escape
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

NameSelection = str | Sequence[str] | None


class DisplayMixin:
    """Displays the `repr` and the table from `_build_overview_table` in a notebook."""

    def _build_overview_table(self) -> pd.DataFrame:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        table = self._build_overview_table().to_html(
            index=False, max_rows=30, float_format="{:.4g}".format, na_rep=""
        )
        return f"<p>{escape(repr(self).strip('<>'))}</p>{table}"
