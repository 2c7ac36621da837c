"""A round of checks, as a page, a table, a workbook, or tasks for Label Studio."""

import base64
import hashlib
import io
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from holdfair.audit.planning import Plan
from holdfair.core.errors import HoldfairError, counted, listing, suggestion
from holdfair.core.files import output, outputs, write_text
from holdfair.core.fingerprint import fingerprint
from holdfair.core.options import Location
from holdfair.core.progress import log
from holdfair.core.values import name_of
from holdfair.io.answers import ANSWER, CANNOT_TELL, CHECKER, IMAGE, MEANS, NOTE
from holdfair.io.cells import CONTROL_CHARACTERS, write_sheet
from holdfair.io.checks import PROBABILITY, ROUND
from holdfair.io.image_files import file_column
from holdfair.io.pixels import open_picture
from holdfair.io.rows import Rows
from holdfair.io.tables import check_table_name, write_table

MOST_ROWS, MOST_BYTES = 10_000, 100_000_000  # limits on an HTML page or a task file
_LARGEST_SIDE, _LOSSLESS_SIDE = 1024, 256
_PAGE, _TASKS = ".html", ".json"
_STOPPING = "The rows are in random order. Work from the top, and you can stop at any row."


def files_of(path: Path) -> list[Path]:
    """What saving a plan under this name writes."""
    if (kind := path.suffix.lower()) == _TASKS:
        return [path, path.with_suffix(".xml")]
    if kind not in (_PAGE, ".csv", ".xlsx", ".parquet", ".pq"):
        raise HoldfairError(
            f"Cannot tell how to write {path}. End its name in .html, .xlsx, .csv, .parquet or, "
            "for Label Studio, .json."
        )
    if kind != _PAGE:
        check_table_name(path)
    return [path]


@dataclass(frozen=True, eq=False)
class CheckPlan(Plan):
    """What `plan_checks` chose. `save` writes it for the person who checks the `rows`."""

    rows: pd.DataFrame
    _source: Rows  # the same rows, as the training table has them
    _truth: str  # the column that trusted labels are read from
    _classes: Mapping[str, str]  # each one's name, and how the table spells it
    _shown: tuple[str, ...]

    def save(
        self, out: Location, *, instructions: str = "", class_name: Mapping[Any, str] | None = None
    ) -> str:
        """Write the rows to check, as `holdfair plan --recheck --out` does.

        Args:
            out: A name that ends in .html for a page, in .json for Label Studio, or in .xlsx,
                .csv or .parquet. A file that was changed by hand is never replaced.
            instructions: What the checker should know in order to choose a class.
            class_name: For any of the classes, the name that the checker sees.

        Returns:
            Which personal data the file holds, and what to do with it.
        """
        paths, classes = files_of(path := Path(out)), self._named(dict(class_name or {}))
        taken = {ANSWER} & {*self._source.columns} | {NOTE, CHECKER} & {*self.rows}
        if name := next(iter(taken - {self._truth}), None):
            raise HoldfairError(f"A plan needs the column name {name!r} for itself. Rename yours.")
        if (kind := path.suffix.lower()) in (_PAGE, _TASKS):
            _require_small(len(self.rows), 0)
            holds = self._contents([*self._fields], bool(self._source.pictures))
        else:
            holds = self._contents([name for name in self.rows if name not in self._design], False)
        with outputs(*paths):
            if kind == _PAGE:
                write_text(path, self._page(path.stem, instructions, classes, holds))
                then = "Open it in a browser. Give the CSV file that it saves as a --holdout."
            elif kind == _TASKS:
                tasks, configuration = self._tasks(instructions, classes)
                write_text(path, tasks)
                write_text(paths[1], configuration)
                then = (
                    f"In Label Studio, use {paths[1].name} as the labelling configuration, and "
                    "import the tasks. Give the JSON or CSV export as a --holdout."
                )
            else:
                then = self._write_table(path, instructions, classes, holds)
        return f"It holds {holds}. Share it only with people who may see them.\n{then}"

    def _named(self, names: dict[Any, str]) -> dict[str, str]:
        """Map each class's saved value to the name that the checker sees."""
        names = {name_of(name): str(shown) for name, shown in names.items()}
        if unknown := next((name for name in names if name not in self._classes), None):
            raise HoldfairError(
                f"--class-name names {unknown!r}, which is no class. "
                f"{suggestion(unknown, self._classes)}"
            )
        found = {value: names.get(name, name) for name, value in self._classes.items()}
        if len(set(found.values())) < len(found):
            raise HoldfairError("--class-name gives two classes one name. Give each its own.")
        return found

    @property
    def _design(self) -> list[str]:
        """The columns that match an answer to its row, and record how the row was sampled."""
        return [*self.rows.columns[:2], PROBABILITY, ROUND]

    @property
    def _fields(self) -> dict[str, list[str]]:
        """The fields shown. The given label is renamed, so it is not read back as an answer."""
        return {
            f"given {name}" if name == self._truth else name: _texts(self._source.column(name))
            for name in self._shown
        }

    def _contents(self, columns: list[str], has_images: bool) -> str:
        held = [f"their ids ({self.rows.columns[1]!r})", *["their images"] * has_images]
        held += [f"their {listing(columns, most=len(columns))}"] if columns else []
        return f"{counted(len(self.rows), 'row')}, with {' and '.join(held)}"

    def _images(self) -> list[str]:
        """The images as data URLs, re-encoded to strip metadata such as EXIF."""
        found, size = {}, 0
        for picture in self._source.pictures.read() if self._source.pictures else ():
            image, content = open_picture(picture, _LARGEST_SIDE), io.BytesIO()
            image.info.clear()
            image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
            kind = "png" if max(image.size) <= _LOSSLESS_SIDE else "jpeg"
            image.save(content, kind, quality=90)
            found[picture.row] = f"data:image/{kind};base64,{_base64(content.getvalue())}"
            _require_small(0, size := size + len(found[picture.row]))
        return [found[row] for row in sorted(found)]

    def _page(self, title: str, instructions: str, classes: dict[str, str], holds: str) -> str:
        design = {name: _texts(self.rows[name]) for name in self._design}
        source, id_name = self._source, str(self._source.layout.id)
        plan = {
            "key": fingerprint(design, self._truth, [*classes]),
            "title": title,
            "design": [*design.items()],
            "columns": {"answer": self._truth, "note": NOTE, "by": CHECKER},
            "cannotTell": CANNOT_TELL,
            "classes": [*classes.items()],
            "fields": [*self._fields.items()],
            "text": source.layout.text and source.find(source.layout.text),
            "images": self._images(),
            # An image's path often names its class.
            "showsIds": file_column(source.head[[source.find(id_name)]], "") is None,
        }
        script, style = _resource("page.js"), _resource("page.css")
        digests = [_base64(hashlib.sha256(each.encode()).digest()) for each in (script, style)]
        inlined = {"script": script, "style": style, "digests": digests}
        return _filled("page.html", plan=plan, instructions=instructions, holds=holds, **inlined)

    def _tasks(self, instructions: str, classes: dict[str, str]) -> tuple[str, str]:
        """All values are text, since a browser would round a long number."""
        data, keys = {name: _texts(self.rows[name]) for name in self._design}, {}
        for name, values in self._fields.items():
            key = re.sub(r"\W", "_", name, flags=re.ASCII)  # Label Studio's variable names
            while data.setdefault(key, values) != values:
                key += "_"
            keys[name] = key
        data |= {IMAGE: self._images()} if self._source.pictures else {}
        tasks = [{"data": task} for task in pd.DataFrame(data).to_dict("records")]
        _require_small(0, len((text := json.dumps(tasks, indent=1, ensure_ascii=False)).encode()))
        return text, _filled(
            "label-studio.xml",
            instructions=instructions,
            fields=keys,
            image=IMAGE in data and IMAGE,
            classes={**classes, CANNOT_TELL: "Cannot tell"},
            answer=ANSWER,
            note=NOTE,
        )

    def _write_table(self, path: Path, guide: str, classes: dict[str, str], holds: str) -> str:
        """Answers go in an empty column, so that a row which nobody reached shows as such."""
        answer = ANSWER if self.rows[self._truth].notna().any() else self._truth
        table = self.rows.assign(**{answer: None, NOTE: None})
        how = (
            f"Put each row's true class, or {CANNOT_TELL}, in the column {answer!r}. A row that "
            f"is left blank counts as not checked. {_STOPPING}"
        )
        if path.suffix.lower() == ".xlsx":
            choices = [v if v == name else f"{v}{MEANS}{name}" for v, name in classes.items()]
            lines = [*guide.splitlines(), how, f"This workbook holds {holds}.", "The answers are:"]
            self._write_workbook(table, path, answer, lines, [*choices, CANNOT_TELL])
        else:
            if guide or classes != self._named({}):
                log.warning(f"{path} has no room for instructions or class names. Use .xlsx.")
            write_table(table, path)
        return f"{how} Then give the file as a --holdout."

    def _write_workbook(
        self, table: pd.DataFrame, path: Path, answer: str, lines: list[str], choices: list[str]
    ) -> None:
        from openpyxl import load_workbook
        from openpyxl.styles import Alignment, Font, PatternFill
        from openpyxl.worksheet.datavalidation import DataValidation

        visible = {*self._shown, table.columns[1], answer, NOTE}
        if self._source.pictures:
            visible.add(file_column(self._source.head, self._source.origin))
        table = table[[*table.columns.drop([answer, NOTE]), answer, NOTE]]
        with output(path) as scratch:
            write_sheet(table, scratch)
            sheet = (book := load_workbook(scratch)).active
            # Under this name, the sheet is found with the flags that the training table needs.
            sheet.title, sheet.freeze_panes = self._source.layout.sheet or "holdout", "A2"
            wrapped = Alignment(wrap_text=True, vertical="top")
            for name, cells in zip(table, sheet.columns, strict=True):
                column = sheet.column_dimensions[cells[0].column_letter]
                texts = choices if name == answer else [str(cell.value) for cell in cells]
                column.width = min(max(len(name), *map(len, texts)) + 3, 70)
                column.hidden, cells[0].font = name not in visible, Font(bold=True)
                for cell in cells:
                    cell.alignment = wrapped
                    if name in (answer, NOTE):
                        cell.number_format, cell.fill = "@", PatternFill("solid", "FFF8DC")
            guide = book.create_sheet("How to check")
            guide.column_dimensions["A"].width = 100
            for row, line in enumerate([*lines, *choices], 1):
                cell = guide.cell(row, 1, _printable(line))
                cell.data_type, cell.alignment = "s", wrapped
            listed = f"'{guide.title}'!$A${len(lines) + 1}:$A${len(lines) + len(choices)}"
            picker = DataValidation("list", listed, allow_blank=True, showErrorMessage=True)
            letter = sheet.cell(1, table.columns.get_loc(answer) + 1).column_letter
            picker.add(f"{letter}2:{letter}{len(table) + 1}")
            sheet.add_data_validation(picker)
            book.save(scratch)


def _texts(column: pd.Series) -> list[str]:
    return ["" if is_blank else str(v) for v, is_blank in zip(column, column.isna(), strict=True)]


def _printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub(" ", text)


def _base64(content: bytes) -> str:
    return base64.b64encode(content).decode()


def _resource(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _filled(template: str, **values: Any) -> str:
    engine = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    engine.policies["json.dumps_kwargs"] = {"ensure_ascii": False}
    text = _printable(engine.from_string(_resource(template)).render(values))
    _require_small(0, len(text.encode()))
    return text


def _require_small(rows: int, size: int) -> None:
    if rows > MOST_ROWS or size > MOST_BYTES:
        raise HoldfairError(
            f"A page or a file of tasks holds at most {MOST_ROWS:,} rows and "
            f"{MOST_BYTES // 10**6} MB, and this plan needs more. Plan a smaller round, choose "
            "fewer columns with --show, or write a .csv file."
        )
