"""Users' text stays text when a spreadsheet opens our CSV."""

import polars as pl


def spreadsheet_safe(frame: pl.DataFrame) -> pl.DataFrame:
    """Put an apostrophe before any text or header that a spreadsheet would run as a formula."""
    formula = r"^([=+\-@\t\r])"
    text = pl.selectors.string()
    is_number = text.cast(pl.Float64, strict=False).is_not_null()
    frame = frame.with_columns(pl.when(is_number).then(text).otherwise(text.str.replace(formula, "'$1")))
    frame.columns = pl.Series(frame.columns, dtype=pl.String).str.replace(formula, "'$1").to_list()
    return frame


def unescaped_ids(ids: pl.Series, known: pl.Series) -> pl.Series:
    """Ids as they were before `spreadsheet_safe`. One that is `known` with its apostrophe keeps it."""
    if not ids.str.starts_with("'").any():
        return ids
    return ids.zip_with(ids.is_in(known.implode()).fill_null(True), ids.str.strip_prefix("'"))
