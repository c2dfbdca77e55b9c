"""Time what comes before any work, each in a fresh process. The widgets need a display.

python benchmarks/start.py

A widget is timed from an idle viewer until it is drawn, with the plugin's imports. Each figure is
the median of three. It fails if the plugin has loaded torch or numba. napari itself loads numba.
"""

import statistics
import subprocess
import sys
import tempfile
import time

WIDGETS = "Fuse", "Compare", "Batch", "Train"
LINES = {
    "Python alone": "pass",
    "`import napari_medfuse`": "import napari_medfuse",
    "`medfuse --help`": "from napari_medfuse.cli import main; main(['--help'])",
}
HEAVY = {"torch", "numba"}


def open_widget(name):
    from viewer import open_viewer, wait_until

    with tempfile.TemporaryDirectory() as folder:
        window = open_viewer(folder).window
        unloaded = HEAVY - set(sys.modules)
        assert "napari_medfuse.plugin" not in sys.modules
        timing = wait_until(
            lambda: True, lambda: window.add_plugin_dock_widget("napari-medfuse", name)
        )
        assert not unloaded & set(sys.modules)
        print(timing.seconds)
        window.close()


def process_seconds(line):
    script = f"{line}; import sys; assert not {HEAVY} & set(sys.modules)"
    started = time.perf_counter()
    subprocess.check_output([sys.executable, "-c", script])
    return time.perf_counter() - started


def widget_seconds(name):
    return float(subprocess.check_output([sys.executable, __file__, name]))


def main():
    rows = [(label, process_seconds, line) for label, line in LINES.items()]
    rows += [(f"Open {name}", widget_seconds, name) for name in WIDGETS]
    print("| | s |\n|---|---|")
    for label, measure, what in rows:
        print(f"| {label} | {statistics.median(map(measure, [what] * 3)):.2f} |", flush=True)


if __name__ == "__main__":
    open_widget(sys.argv[1]) if sys.argv[1:] else main()
