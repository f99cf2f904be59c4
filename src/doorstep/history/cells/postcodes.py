"""Postcodes that a spreadsheet took for numbers, and so stripped of their leading zero."""

import polars as pl
from polars import col

# The lengths that are one digit short of a postcode. Brazil's are also written as their first five digits.
_ONE_SHORT = {
    **dict.fromkeys(("DE", "ES", "FI", "FR", "IT", "KR", "MX", "MY", "TR", "US"), (4,)),
    **dict.fromkeys(("AU", "NO"), (3,)),
    "BR": (4, 7),
}
_STRIPPED = [f"{country}{length}" for country, lengths in _ONE_SHORT.items() for length in lengths]


def whole_postcode(postcode: str, country: str | None) -> str:
    is_short = len(postcode) in _ONE_SHORT.get(country or "", ()) and postcode.isascii() and postcode.isdigit()
    return f"0{postcode}" if is_short and postcode[0] != "0" else postcode


def lacks_its_zero(postcode: str, country: str) -> pl.Expr:
    """The rule of `whole_postcode`, for the columns with these names."""
    form = col(country) + col(postcode).str.len_bytes().cast(pl.String)
    return (form.is_in(_STRIPPED) & col(postcode).str.contains(r"^[1-9][0-9]*$")).fill_null(False)
