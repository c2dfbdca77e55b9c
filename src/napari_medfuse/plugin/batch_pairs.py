"""The table of a batch's pairs, with what became of each."""

import html
from itertools import product
from typing import Any

from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QAbstractItemView, QHeaderView, QTableView

from napari_medfuse.batch.pairing import FilePair, Pairing
from napari_medfuse.batch.running import Outcome

_HEADINGS = "Base", "Overlay", "State"
_FEW = 100
_STATES = {"fused": "Fused", "kept": "Up to date", "failed": "Failed"}
_UNMATCHED = "No image in the other folder has this name. It is left out."
_AMBIGUOUS = "The names don't say which of these go together. Rename them, or use a CSV of pairs."


class PairsModel(QAbstractTableModel):
    """Cells are made as they are seen, so that a list of any length opens at once."""

    def __init__(self) -> None:
        super().__init__()
        self.pairing = Pairing([])
        self.outcomes: dict[FilePair, Outcome] = {}
        self._places: dict[FilePair, int] = {}
        self.alarm = QColor()

    def show(self, pairing: Pairing) -> None:
        self.beginResetModel()
        self.pairing, self.outcomes, self._places = pairing, {}, {}
        self.endResetModel()

    def record(self, outcomes: list[Outcome]) -> None:
        """A few are announced cell by cell, so that the window is drawn only for those on view."""
        self.outcomes |= {outcome.pair: outcome for outcome in outcomes}
        if len(outcomes) > _FEW:
            self.dataChanged.emit(self.index(0, 0), self.index(self.rowCount() - 1, 2))
            return
        for outcome, column in product(outcomes, range(len(_HEADINGS))):
            cell = self.index(self.row_of(outcome.pair), column)
            self.dataChanged.emit(cell, cell)

    def row_of(self, pair: FilePair) -> int:
        self._places = self._places or {each: at for at, each in enumerate(self.pairing.pairs)}
        return self._left_out + self._places[pair]

    def outcome_at(self, row: int) -> Outcome | None:
        row -= self._left_out
        return self.outcomes.get(self.pairing.pairs[row]) if row >= 0 else None

    def cells(self, row: int) -> tuple[str, str, str, str]:
        """A row's base, overlay, state and explanation. What is left out comes first."""
        pairing = self.pairing
        if row >= self._left_out:
            pair, outcome = pairing.pairs[row - self._left_out], self.outcome_at(row)
            state = (_STATES[outcome.state], outcome.message) if outcome else ("", "")
            return pairing.label(pair.base), pairing.label(pair.overlay), *state
        if row < len(pairing.ambiguous):
            paths, state = pairing.ambiguous[row], ("Ambiguous", _AMBIGUOUS)
        else:
            paths = [pairing.unmatched[row - len(pairing.ambiguous)]]
            state = "Unmatched", _UNMATCHED
        is_base = {path: path.parent not in pairing.sources[1:] for path in paths}
        base, overlay = (
            ", ".join(pairing.label(path) for path in paths if is_base[path] == side)
            for side in (True, False)
        )
        return base, overlay, *state

    def rowCount(self, parent: QModelIndex | None = None) -> int:
        return self._left_out + len(self.pairing.pairs)

    def columnCount(self, parent: QModelIndex | None = None) -> int:
        return len(_HEADINGS)

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = 0) -> Any:
        is_heading = orientation == Qt.Orientation.Horizontal
        return _HEADINGS[section] if is_heading and role == Qt.ItemDataRole.DisplayRole else None

    def data(self, index: QModelIndex, role: int = 0) -> Any:
        if role == Qt.ItemDataRole.DisplayRole:
            return self.cells(index.row())[index.column()]
        if role == Qt.ItemDataRole.ToolTipRole:
            return (
                f"<qt>{'<br>'.join(map(html.escape, filter(None, self.cells(index.row()))))}</qt>"
            )
        if role == Qt.ItemDataRole.BackgroundRole:
            is_wrong = self.cells(index.row())[2] in ("Ambiguous", "Unmatched", "Failed")
            return self.alarm if is_wrong else None
        return None

    @property
    def _left_out(self) -> int:
        return len(self.pairing.ambiguous) + len(self.pairing.unmatched)


def pairs_view(model: PairsModel) -> QTableView:
    view = QTableView()
    view.setModel(model)
    view.setAccessibleName("Pairs")
    view.setToolTip("The pairs found. Double-click a finished one, or press Enter, to open it.")
    view.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
    view.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
    view.setTextElideMode(Qt.TextElideMode.ElideLeft)
    view.setTabKeyNavigation(False)
    view.setWordWrap(False)
    view.setMinimumHeight(130)
    view.verticalHeader().hide()
    view.verticalHeader().setDefaultSectionSize(view.fontMetrics().height() + 6)
    view.horizontalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Stretch)
    view.horizontalHeader().setSectionResizeMode(2, QHeaderView.ResizeMode.Fixed)
    view.setColumnWidth(2, view.fontMetrics().horizontalAdvance("Unmatched") + 20)
    return view
