"""An Excel sheet's cells, as text."""

from contextlib import closing
from pathlib import Path

import pandas as pd

from holdfair.core.errors import HoldfairError, counted, listing, optional
from holdfair.core.progress import log


def read_sheet(path: Path) -> pd.DataFrame:
    optional("openpyxl", "excel", "An Excel file")
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype="str", na_filter=False, engine="openpyxl"
        )
        unworked = _formula_without_value(path)
    except Exception as error:  # openpyxl has no error of its own for damaged XML
        raise HoldfairError(f"{path} is not a whole Excel file ({error}). Save it again.") from None
    filled = {name: cells for name, cells in sheets.items() if not cells.empty}
    if len(filled) > 1:
        raise HoldfairError(f"{path} has the sheets {listing(filled)}. Save the table on its own.")
    if unworked:
        raise HoldfairError(
            f"The formula in {unworked} of {path} has no saved value. "
            "Open the file in a spreadsheet, and save it."
        )
    cells = next(iter(filled.values()), pd.DataFrame())
    if errors := cells.isna().to_numpy().sum():
        where = counted(errors, "cell")
        log.warning("%s has an error such as #DIV/0! in %s, read as empty.", path, where)
    return cells.apply(lambda column: column.str.strip().replace("", None))


def _formula_without_value(path: Path) -> str | None:
    """A program that writes formulas leaves their values for a spreadsheet to work out."""
    from openpyxl import load_workbook

    with closing(load_workbook(path, read_only=True)) as written:
        cells = ((sheet.title, cell) for sheet in written for row in sheet for cell in row)
        formulas = {(title, cell.coordinate) for title, cell in cells if cell.data_type == "f"}
    if not formulas:
        return None
    worked = load_workbook(path, data_only=True)
    # Text that a formula gave may be empty, and is then marked as text.
    saved = (worked[title][place] for title, place in sorted(formulas))
    return next((c.coordinate for c in saved if c.value is None and c.data_type == "n"), None)
