"""Choice of the device for torch work."""

from typing import TYPE_CHECKING

from xaicore.errors import InputError

if TYPE_CHECKING:
    import torch


def pick_device(name: str = "auto") -> "torch.device":
    """The named device; "auto" is CUDA or MPS when present, else the CPU."""
    import torch

    accelerator = torch.accelerator.current_accelerator(check_available=True)
    if name == "auto":
        return accelerator or torch.device("cpu")
    available = ["cpu", *([accelerator.type] if accelerator else [])]
    if name.partition(":")[0] not in available:
        raise InputError(f"Device {name!r} isn't available. Choose auto, {', '.join(available)}.")
    return torch.device(name)
