"""What the pipeline needs to know of a method."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ConfigDict, TypeAdapter

from napari_medfuse.errors import explained
from napari_medfuse.methods.colour import Weights

if TYPE_CHECKING:
    from torch import Tensor

OPTIONS_CONFIG = ConfigDict(extra="forbid", allow_inf_nan=False)

Measure = Callable[["Tensor", "Tensor", "Tensor", str], float]
"""The named metric of base, overlay and fused luminance batches, averaged over the batch."""


@dataclass(frozen=True)
class Search:
    """What a search for a method's parameters found."""

    fitness: str
    """The metric that it raised."""
    parameters: dict[str, float]
    """The options to fuse with: the winner's, or the starting ones if it didn't hold up."""
    improved: bool
    curve: list[float]
    """The best fitness on the sampled tiles, after each evaluation."""
    before: float
    """The fitness of the starting parameters, on whole slices."""
    after: float
    """The fitness of `parameters`, on the same slices."""


@dataclass(frozen=True)
class Method:
    name: str
    summary: str
    fuse: Callable[[Tensor, Tensor, Any], Tensor]
    """Base and overlay luminance, (N, 1, H, W) in 0…1, and the options, to one such batch."""
    options: type
    """A frozen pydantic dataclass. Controls, flags and recipes derive from it."""
    luminance: Weights
    bytes_per_pixel: int
    """Peak working memory, from which chunks are sized."""
    search: Callable[[Tensor, Tensor, Any, Measure], Search] | None = None
    """Chooses options once for a volume, from a few of its slices."""
    weights: Path | None = None
    share: Callable[[Tensor, Tensor, Any], Tensor] | None = None
    """Takes what `fuse` takes, and gives the overlay's share of each fused pixel, in 0…1."""
    colour_mix: Callable[[Any], tuple[float, float]] | None = None
    """From the options: the overlay's share in a plain mix of the chromas, and how far, from 0 to
    1, that mix replaces the usual rule, in which the stronger chroma leads."""

    def option_schema(self) -> dict[str, dict[str, Any]]:
        """Each option's type, bounds, default and help, as JSON Schema."""
        schema: dict[str, dict[str, Any]] = TypeAdapter(self.options).json_schema()["properties"]
        for options in filter(is_dataclass, self.options.__mro__):
            for name, text in _attribute_docstrings(options).items():
                schema.get(name, {}).setdefault("description", text)
        return schema

    def make_options(self, given: dict[str, Any]) -> Any:
        names = ", ".join(field.name for field in fields(self.options))
        with explained(f"Bad option for '{self.name}'", f"Its options are: {names}."):
            return self.options(**given)


@cache
def _attribute_docstrings(options: Any) -> dict[str, str]:
    """pydantic would read them on import, after a slow look through every loaded module."""
    try:
        [definition] = ast.parse(textwrap.dedent(inspect.getsource(options))).body
    except (OSError, TypeError, SyntaxError):  # as for a class typed into the console
        return {}
    texts = {}
    for statements in pairwise(ast.iter_child_nodes(definition)):
        match statements:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                texts[name] = inspect.cleandoc(text)
    return texts
