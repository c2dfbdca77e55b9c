"""What the commands show in the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TextIO

from napari_medfuse.progress import watched
from napari_medfuse.tables import as_figure

if TYPE_CHECKING:
    from napari_medfuse.batch.pairing import Pairing

_PAIRS_SHOWN = 50


@contextmanager
def progress_bar() -> Iterator[None]:
    """Show the block's progress, if it takes long and the output is a terminal."""
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(total=1.0, bar_format=layout, delay=1, leave=False, disable=None) as bar:

        def show(fraction: float, stage: str) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.update(fraction - bar.n)

        with watched(show):
            yield


def print_line(text: str, file: TextIO | None = None) -> None:
    """Print above any progress bar. A file's name can hold codes that a terminal would obey."""
    from tqdm import tqdm

    plain = "".join(each if each.isprintable() or each == "\n" else "?" for each in text)
    file = file or sys.stdout
    encoding = file.encoding or "utf-8"  # on Windows, a pipe's lacks most letters
    tqdm.write(plain.encode(encoding, "replace").decode(encoding), file)


def print_pairing(pairing: "Pairing", *, whole: bool = False) -> None:
    """The pairs, of which a long list shows only its start unless `whole`, and all left out."""
    shown = pairing.pairs if whole else pairing.pairs[:_PAIRS_SHOWN]
    for pair in shown:
        print_line(f"{pair.name}: {pairing.label(pair.base)} + {pairing.label(pair.overlay)}")
    if len(shown) < len(pairing.pairs):
        print(f"and {len(pairing.pairs) - len(shown):,} more, which --dry-run lists")
    for path in pairing.unmatched:
        print_line(f"Unmatched: {pairing.label(path)}")
    for paths in pairing.ambiguous:
        print_line(f"Ambiguous: {', '.join(map(pairing.label, paths))}")
    print(f"Found {pairing.summary()}.", flush=True)


def print_metrics(values: dict[str, float]) -> None:
    for name, value in values.items():
        print(f"{name:<6}{as_figure(value).replace('–', 'undefined'):>10}")
