"""What the dock widgets share: napari's theme, a column that scrolls, and one job at a time."""

from napari import Viewer
from napari.utils.theme import get_theme
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import QFrame, QScrollArea, QVBoxLayout, QWidget
from superqt import QCollapsible

from napari_medfuse.plugin.activity import Activity
from napari_medfuse.plugin.canvas_guard import make_canvas_current
from napari_medfuse.plugin.curve_plot import CurvePlot
from napari_medfuse.plugin.drops import DropTarget
from napari_medfuse.plugin.heap import HEAP
from napari_medfuse.plugin.memory import Memory
from napari_medfuse.plugin.metric_table import MetricTable

_LEAST_WIDTH = 380
_STYLE = """
#slot {{ border: 1px dashed {secondary}; border-radius: 4px; }}
#slot[hovered="true"] {{ border: 1px solid {current}; background: {foreground}; }}
#slot QLabel {{ background: transparent; }}
#slot #thumbnail {{ background: {foreground}; }}
#preset {{ padding: 0 5px; }}
#main {{ font-weight: bold; }}
#main:enabled {{ background: {current}; }}
#message[failed="true"] {{ border-left: 3px solid {error}; padding-left: 4px; }}
#notice {{ border-left: 3px solid {warning}; }}
QCollapsible > QPushButton {{ color: {text}; }}
QPushButton:focus, #main:focus {{ text-decoration: underline; }}
QCheckBox::indicator:focus, QSlider::handle:focus {{ border: 1px solid {text}; }}
QComboBox:focus {{ background: {highlight}; }}
QListWidget::indicator:unchecked {{ border: 1px solid {secondary}; }}
QHeaderView::section {{ padding: 2px 4px; }}
"""


def folded(title: str, tip: str, *contents: QWidget) -> QCollapsible:
    section = QCollapsible(title)
    section.setDuration(0)
    section.layout().setContentsMargins(0, 0, 0, 0)
    section.layout().setSpacing(0)
    section.toggleButton().setToolTip(tip)
    for content in contents:
        section.addWidget(content)
    section.content().hide()  # or Tab would wander through controls that are out of sight
    section.toggled.connect(section.content().setVisible)
    return section


class _Scroller(QScrollArea):
    """It scrolls only up and down, and asks for the width that its contents need."""

    def minimumSizeHint(self) -> QSize:
        needed = self.widget().minimumSizeHint() + self.verticalScrollBar().sizeHint()
        return QSize(
            max(_LEAST_WIDTH, needed.width() + 2 * self.frameWidth()),
            super().minimumSizeHint().height(),
        )

    def viewportEvent(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.LayoutRequest:
            self.updateGeometry()
        return super().viewportEvent(event)


class Panel(DropTarget):
    """A subclass fills `column`, then calls `apply_theme`. Its chief button is named "main"."""

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer, self.activity = viewer, Activity()
        self.memory = Memory(self)
        content = QWidget()
        self.column = QVBoxLayout(content)
        self.column.setContentsMargins(6, 6, 6, 6)
        self.column.setSpacing(5)
        # Unfolded sections scroll, rather than push the window off a small screen.
        scroll = _Scroller()
        scroll.setWidget(content)
        scroll.setWidgetResizable(True)
        scroll.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        scroll.setFrameShape(QFrame.Shape.NoFrame)
        outer = QVBoxLayout(self)
        outer.setContentsMargins(0, 0, 0, 0)
        outer.addWidget(scroll)
        viewer.events.theme.connect(self.apply_theme)
        viewer.layers.events.removing.connect(self._guard_canvas)
        HEAP.follow(viewer.layers)
        self.destroyed.connect(lambda: HEAP.take_back())  # a viewer that closes gives no other sign

    def closing(self) -> None:
        """The dock is being closed, and nothing would be left to finish what it began."""
        self.activity.cancel()
        self.memory.save()

    def event(self, event: QEvent) -> bool:
        # Qt gives the earlier notice, while the canvas can still be found, only once it is shown.
        last = (
            QEvent.Type.ParentChange if self.parent() is None else QEvent.Type.ParentAboutToChange
        )
        if event.type() == last:
            HEAP.take_back()
            self.closing()
        return super().event(event)

    def sizeHint(self) -> QSize:
        return QSize(420, 620)

    def apply_theme(self) -> None:
        theme = get_theme(self.viewer.theme)
        names = ("text", "secondary", "foreground", "current", "highlight", "error", "warning")
        colours = {name: getattr(theme, name).as_hex() for name in names}
        self.setStyleSheet(_STYLE.format(**colours))
        for section in self.findChildren(QCollapsible):
            section.toggleButton().ensurePolished()  # the arrows take its text colour
            section.setCollapsedIcon("▶")
            section.setExpandedIcon("▼")
        for plot in self.findChildren(CurvePlot):
            plot.ink, plot.accent = QColor(colours["text"]), QColor(colours["current"])
        best = QColor(colours["current"])
        best.setAlphaF(0.45)
        for table in self.findChildren(MetricTable):
            table.set_best_colour(best)

    def _guard_canvas(self) -> None:
        make_canvas_current(self)
