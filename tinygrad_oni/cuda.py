"""What programs ask before they choose a device. There is no GPU backend, so they choose the CPU."""


def is_available() -> bool:
    return False


def device_count() -> int:
    return 0
