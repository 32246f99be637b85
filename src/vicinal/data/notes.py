"""Notes about columns. Those of one kind share a sentence, however many columns they concern."""

from itertools import accumulate

from vicinal.base.wording import shortened

_MOST_NAMED, _LONGEST_NAME, _MOST_CHARACTERS = 3, 40, 50


class _ColumnNote(str):
    """A finished note that keeps its parts, so that another column can join it."""

    lead: str
    hint: str
    columns: list[str]

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # A pickled model should not depend on this class.


def note_column(notes: list[str], lead: str, name: str, detail: str = "", hint: str = "") -> None:
    """Add "LEAD in column NAME (DETAIL). HINT" to `notes`, or extend the note with that lead.

    The note names the first few columns and counts the rest. It keeps the first column's hint.
    """
    columns, at = list[str](), len(notes)
    for i, known in enumerate(notes):
        if isinstance(known, _ColumnNote) and known.lead == lead:
            columns, hint, at = known.columns, known.hint, i
    columns.append(repr(shortened(name, _LONGEST_NAME)) + (f" ({detail})" if detail else ""))
    note = _ColumnNote(f"{lead} in {_first_few(columns)}. {hint}".rstrip())
    note.lead, note.hint, note.columns = lead, hint, columns
    notes[at : at + 1] = [note]


def _first_few(columns: list[str]) -> str:
    if len(columns) == 1:
        return f"column {columns[0]}"
    lengths = accumulate(map(len, columns[:_MOST_NAMED]))
    named = columns[: max(1, sum(length <= _MOST_CHARACTERS for length in lengths))]
    last = named.pop() if named == columns else f"{len(columns) - len(named):,} more"
    return f"columns {', '.join(named)} and {last}"
