"""How a page's template quotes the tables: a figure is a query, so it cannot drift from them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from shrinklab.studies.measures import pooled


@dataclass(frozen=True)
class Rows:
    """Some rows of a study's table. Calling it narrows them; a list stands for any of its values."""

    table: pd.DataFrame

    def __call__(self, query: str = "", /, **wanted: Any) -> "Rows":
        table = self.table.query(query) if query else self.table
        for column, value in wanted.items():
            table = table[table[column].isin(value if isinstance(value, list) else [value])]
        if table.empty:
            raise LookupError(f"no row has {query} {wanted}")
        return Rows(table)

    def __getitem__(self, column: str) -> Any:
        """Of the only row."""
        return self.table[column].item()

    @property
    def lowest(self) -> "Rows":
        return Rows(self.table.nsmallest(1, "value"))

    @property
    def highest(self) -> "Rows":
        return Rows(self.table.nlargest(1, "value"))

    def joined(self) -> "Rows":
        """Pooled over cells, by their tables."""
        table = self.table.assign(whole=0)
        if "tables" not in table or table["tables"].isna().any():
            table["tables"] = table["replicates"] - table["failures"]
        return Rows(pooled(table, ["whole"]))

    @property
    def count(self) -> str:
        """A share, as so many of so many tables."""
        whole = self.joined()
        return f"{whole['value'] * whole['tables']:,.0f} of {whole['tables']:,.0f}"

    def beyond(self, level: float, errors: float = 2) -> int:
        """How many rows lie over `level` by more than so many of their errors."""
        return int((self.table["value"] - errors * self.table["mcse"] > level).sum())

    def short_of(self, level: float, errors: float = 2) -> int:
        """How many rows lie under `level` by more than so many of their errors."""
        return int((self.table["value"] + errors * self.table["mcse"] < level).sum())

    def rarer_than(self, share: float, errors: float = 2) -> bool:
        """For a share of tables, by the error that `share` itself would have."""
        whole = self.joined()
        return bool(whole["value"] + errors * np.sqrt(share * (1 - share) / whole["tables"]) < share)

    @property
    def percent(self) -> str:
        return _quoted(100 * self["value"], 100 * self["mcse"], "%", most=2)

    @property
    def number(self) -> str:
        return _quoted(self["value"], self["mcse"], "", most=4)


def _quoted(value: float, error: float, unit: str, most: int) -> str:
    """To the error's first digit, or its second if the first is 1. An error is never rounded down to nothing."""
    if not error > 1e-12:
        return f"{value:.2f}{unit}"
    leading, power = f"{error:.1e}".split("e")
    digits = int(np.clip(leading.startswith("1") - int(power), 0, most))
    return f"{value:z.{digits}f}{unit} ± {max(error, 10.0**-digits):.{digits}f}".replace("-", "−")
