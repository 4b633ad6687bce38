"""Where tensors live. Only the CPU is supported."""


class device:
    """`device("cpu")`. Any other name raises."""

    type = "cpu"
    index = None

    def __init__(self, type: str | device) -> None:
        check_device(type)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, device)

    def __hash__(self) -> int:
        return hash(self.type)

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return "device(type='cpu')"


type DeviceLike = device | str | None


def check_device(place: DeviceLike) -> None:
    if place is not None and str(place) not in ("cpu", "cpu:0"):
        raise RuntimeError(f"device {str(place)!r} is not available: tinygrad_oni runs on 'cpu'")


CPU = device("cpu")
