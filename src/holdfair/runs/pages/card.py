"""A classifier's model card, as the Hugging Face Hub reads one. It says what the report does."""

import json
import re
from collections.abc import Iterator, Sequence

from holdfair.metrics.wording import shortened
from holdfair.report.page import Page
from holdfair.runs.measuring import current_metrics
from holdfair.runs.pages.provenance import platform
from holdfair.runs.run import Run

# What Markdown would take for markup, HTML, maths or a link.
_ACTIVE = re.compile(r"[\\`*_\[\]<>|~&$#@]|:(?=\S)|(?<=www)\.", re.IGNORECASE)
_LONGEST = 2000
_USE = """```python
import holdfair

model = holdfair.load("RUN")  # this folder
model.predict_proba(rows)
```"""
_LIMITS = (
    "The figures hold for rows like those that were measured, and for the groups that are named "
    "here. Ranges in brackets are 95% intervals. holdfair does not know the model's intended use, "
    "or the licence of its data."
)


def model_card(run: Run, page: Page) -> str:
    return "\n\n".join([_metadata(run), *_blocks(run, page)]) + "\n"


def _metadata(run: Run) -> str:
    """The card's YAML front matter, with JSON values. It has no user text, so needs no escaping."""
    encoding, metrics = run.record.encoding, current_metrics(run)
    is_text = any(column.kind == "text" for column in encoding.columns)
    task = f"{'image' if encoding.image else 'text' if is_text else 'tabular'}-classification"
    fields: dict[str, object] = {"library_name": "holdfair", "pipeline_tag": task}
    if rows := metrics["measured_on"]:
        kinds = {"accuracy": "accuracy", "auc": "roc_auc"}
        values = {kind: (metrics.get(key) or {}).get("value") for key, kind in kinds.items()}
        result = {
            "task": {"type": task},
            "dataset": {"name": rows, "type": "private"},
            "metrics": [{"type": k, "value": v} for k, v in values.items() if v is not None],
        }
        fields["model-index"] = [{"name": run.record.settings.model, "results": [result]}]
    return "\n".join(["---", *(f"{k}: {json.dumps(v)}" for k, v in fields.items()), "---"])


def _blocks(run: Run, page: Page) -> Iterator[str]:
    assert page.verdict
    yield f"# {_text(page.title)}"
    yield f"**{_text(page.verdict.headline)}**"
    yield from map(_text, [*page.verdict.reasons, *page.verdict.affected])
    for question, answers in page.story.items():
        yield from (f"## {question}", " ".join(map(_text, answers)))
    for section in page.sections:
        tables = section.main_tables
        if tables or section.findings:
            yield from (f"## {_text(section.title)}", *map(_text, section.findings))
        for table in tables:
            lines = [_line(table.header), "|---" * len(table.header) + "|", *map(_line, table.rows)]
            yield from (f"### {_text(table.title)}", "\n".join(lines))
            yield from [_text(table.note)] if table.note else []
    yield from ("## Limits", _LIMITS, "## How to use it", _USE)
    yield _text(f"Versions: {platform(run)['Versions']}.")


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def _text(words: str) -> str:
    return _ACTIVE.sub(r"\\\g<0>", shortened(words, _LONGEST))
