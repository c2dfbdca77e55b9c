"""The weights of network methods: where they are kept, and loading them. Only safetensors."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from napari_medfuse.errors import MedfuseError

if TYPE_CHECKING:
    import torch
    from torch import Tensor, nn

FORMAT_VERSION = 1
MAX_BYTES = 1 << 28
SUFFIX = ".safetensors"
SHIPPED = Path(__file__).parent / "weights"

Metadata = Mapping[str, str]

_WAY_OUT = "Use a .safetensors file that `medfuse train` or the Train widget wrote."
_loading = Lock()


def trained_folder() -> Path:
    """Where the user's own weights are kept. MEDFUSE_WEIGHTS names another folder."""
    from platformdirs import user_data_path

    default = user_data_path("napari-medfuse", appauthor=False) / "weights"
    return Path(os.environ.get("MEDFUSE_WEIGHTS") or default).expanduser().absolute()


def known_weights(network: str | None = None) -> list[Path]:
    """The shipped files and then the trained ones; of one network, if it is named."""
    found = []
    for folder in (SHIPPED, trained_folder()):
        for path in sorted(folder.glob(f"*{SUFFIX}")):
            with suppress(MedfuseError):
                if network is None or read_metadata(path).get("network") == network:
                    found.append(path)
    return found


def locate(weights: Any) -> str | None:
    """The absolute path of a file, or of the shipped or trained weights of that name."""
    if weights is None or weights == "":
        return None
    if not isinstance(weights, str | os.PathLike):
        raise ValueError("it should be the path of a file")
    path = Path(weights).expanduser()
    named = (each for each in known_weights() if str(path) in (each.name, each.stem))
    path = path if os.path.isfile(path) else next(named, path)  # noqa: PTH113, as it never raises
    read_metadata(path)
    return str(path.absolute())


WeightsFile = Annotated[
    str | None, BeforeValidator(locate), WithJsonSchema({"type": "string", "format": "weights"})
]
"""The type of a network method's option `weights`. None is the shipped file."""


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    from safetensors import SafetensorError

    try:
        if not path.is_file():
            raise MedfuseError(f"There is no weights file '{path}'. {_WAY_OUT}")
        if path.stat().st_size > MAX_BYTES:
            raise MedfuseError(f"'{path}' is over the limit of {MAX_BYTES >> 20} MB. {_WAY_OUT}")
        yield
    except OSError as error:
        raise MedfuseError(f"'{path}' can't be opened ({error}). Check the file.") from None
    except SafetensorError:
        raise MedfuseError(
            f"'{path}' is not a whole safetensors file. PyTorch's own files are never loaded, "
            f"since they can run code. {_WAY_OUT}"
        ) from None


def read_metadata(path: Path) -> Metadata:
    from safetensors import safe_open

    with _reading(path), safe_open(path, "numpy") as file:
        metadata: Metadata = file.metadata() or {}
    if metadata.get("format_version", "1") != str(FORMAT_VERSION):
        raise MedfuseError(f"'{path}' is in a newer format. Upgrade napari-medfuse.")
    return metadata


def read_tensors(path: Path) -> dict[str, Tensor]:
    from safetensors.torch import load_file

    with _reading(path):  # copied, since a mapped file could change under the network
        return {name: tensor.clone() for name, tensor in load_file(path).items()}


def as_bytes(tensors: Mapping[str, Tensor], metadata: Metadata) -> bytes:
    from safetensors.torch import save

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return save(plain, {**metadata, "format_version": str(FORMAT_VERSION)})


def _stamp(path: Path) -> tuple[int, ...]:
    """What changes when the file does."""
    with _reading(path):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@lru_cache(256)
def _hash(path: Path, stamp: tuple[int, ...]) -> str:
    with _reading(path):
        return hashlib.sha256(path.read_bytes()).hexdigest()


def file_hash(path: Path) -> str:
    return _hash(path, _stamp(path))


@dataclass(frozen=True)
class Network:
    name: str
    """Its method's name, which its files' metadata holds as `network`."""
    shipped: Path
    build: Callable[[Metadata], nn.Module]
    """An untrained network, of the variant that the metadata names. A ValueError refuses it."""

    def file(self, weights: str | None) -> Path:
        return Path(weights) if weights else self.shipped

    def load(self, weights: str | None, device: torch.device) -> Any:
        """The network to fuse with. It is shared between callers, so it must not be changed."""
        path = self.file(weights)
        with _loading:  # or each thread of a first run would build its own
            return _cached(self, path, _stamp(path), device)

    def read(self, path: Path) -> nn.Module:
        """A network of the caller's own, on the CPU."""
        import torch

        metadata = read_metadata(path)
        if "checkpoint" in metadata:
            raise MedfuseError(
                f"'{path}' is the checkpoint of an unfinished training. Resume it to get weights."
            )
        if (other := metadata.get("network", self.name)) != self.name:
            raise MedfuseError(
                f"'{path}' holds weights for {other!r:.40}, not for '{self.name}'. Choose that "
                "method, or other weights."
            )
        with torch.inference_mode(False), torch.random.fork_rng([]):
            try:
                network, tensors = self.build(metadata), read_tensors(path)
                _check(tensors, network.state_dict())
            except ValueError as error:
                raise MedfuseError(
                    f"'{path}' doesn't fit '{self.name}': {error}. {_WAY_OUT}"
                ) from None
            network.load_state_dict(tensors)
        return network


@lru_cache(8)
def _cached(network: Network, path: Path, stamp: tuple[int, ...], device: torch.device) -> Any:
    import torch

    with torch.inference_mode(False):
        return network.read(path).requires_grad_(False).eval().to(device, torch.float32)


def _check(tensors: Mapping[str, Tensor], expected: Mapping[str, Tensor]) -> None:
    for name in {**expected, **tensors}:
        if name not in tensors or name not in expected:
            fault = "is missing" if name in expected else "has no place in it"
        elif (found := tensors[name]).shape != (wanted := expected[name]).shape:
            fault = f"has the shape {tuple(found.shape)}, not {tuple(wanted.shape)}"
        elif found.is_floating_point() != wanted.is_floating_point():
            fault = f"holds {found.dtype} values"
        elif not found.to(wanted.dtype).isfinite().all():
            fault = "holds NaN or infinity"
        else:
            continue
        raise ValueError(f"the tensor {name!r:.60} {fault}")
