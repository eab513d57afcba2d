"""What a table may leave in doubt."""

from typing import Literal

from pydantic import Field

from monitor.config.base import Section


class Files(Section):
    time_column: str | None = Field(None, description="A table's time column. Unset: found by name or content.")
    host_column: str | None = Field(None, description="A table's host column. Unset: found by name.")
    decimal: Literal["point", "comma"] | None = Field(
        None, description="Whether a CSV file writes 1.5 or 1,5. Unset: taken from the file's numbers."
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How to read 01/02/2026 in a CSV file. Unset: taken from the file's dates."
    )
