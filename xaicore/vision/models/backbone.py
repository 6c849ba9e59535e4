"""Where the ImageNet ResNet-50 under every head comes from: the hub, or `$XAICORE_BACKBONE`."""

import os
from pathlib import Path

from xaicore.errors import DownloadError, InputError
from xaicore.progress import Progress, silent

REPOSITORY = "microsoft/resnet-50"
REVISION = "34c2154c194f829b11125337b98c8f5f9965ff19"
WEIGHTS = "model.safetensors"
SETTING = "XAICORE_BACKBONE"
_BY_HAND = (
    f"save {WEIGHTS} from https://huggingface.co/{REPOSITORY} in a folder "
    f"and set {SETTING} to that folder"
)


def _locate() -> Path | None:
    if folder := os.environ.get(SETTING):
        path = Path(folder).expanduser() / WEIGHTS
        return path if path.is_file() else None
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(REPOSITORY, WEIGHTS, revision=REVISION)
    return Path(cached) if isinstance(cached, str) else None


def backbone_present() -> bool:
    """Whether the backbone is on this machine. Touches no network."""
    return _locate() is not None


def fetch_backbone(progress: Progress = silent) -> None:
    """Download the backbone (102 MB) unless it is present."""
    if backbone_present():
        return
    if os.environ.get(SETTING):
        raise _missing()
    from huggingface_hub import hf_hub_download

    progress(0, f"Downloading {REPOSITORY} (102 MB)")
    try:
        hf_hub_download(REPOSITORY, WEIGHTS, revision=REVISION)
    except Exception as error:  # the hub client lets its HTTP library's own errors through
        raise DownloadError(
            f"{REPOSITORY} can't be downloaded from the Hugging Face hub "
            f"({type(error).__name__}). Try again, or {_BY_HAND}."
        ) from error
    progress(1, f"Downloaded {REPOSITORY}")


def backbone_file() -> Path:
    if (path := _locate()) is None:
        raise _missing()
    return path


def _missing() -> InputError:
    if folder := os.environ.get(SETTING):
        return InputError(
            f"{SETTING} is {folder}, which holds no {WEIGHTS}. Unset it, or {_BY_HAND}."
        )
    return InputError(
        f"The backbone {REPOSITORY} (102 MB) isn't on this machine. "
        f"Run `xaicore data fetch backbone`, or {_BY_HAND}."
    )
