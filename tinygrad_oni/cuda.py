"""What programs ask before they choose a device. There is no GPU backend, so they choose the CPU."""


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0


def manual_seed(seed: int) -> None:
    """There is no GPU generator to seed, as in PyTorch without a GPU."""


manual_seed_all = manual_seed
