"""The sampling rates and lengths that we accept."""

from fed_ecg.errors import FedEcgError

MIN_RATE, MAX_RATE = 100, 2000  # Hz
MAX_DAYS = 14
MIN_SECONDS = 2  # in which beats are sought
RATE_TOLERANCE = 0.02  # two statements of a rate agree if they are this close


def is_supported(fs: float) -> bool:
    """Tell whether a rate is in range, allowing for a device's clock that is slightly off."""
    return MIN_RATE * 0.99 <= fs <= MAX_RATE * 1.01


def check_rate(fs: float) -> None:
    if not is_supported(fs):
        raise FedEcgError(
            f"a sampling rate of {fs:g} Hz is outside {MIN_RATE}-{MAX_RATE} Hz;"
            " check the rate, or export the ECG at one in that range"
        )


def check_length(seconds: float) -> None:
    if seconds <= 0:
        raise FedEcgError("the recording holds no samples; export it again")
    if seconds > MAX_DAYS * 86_400:
        raise FedEcgError(
            f"the recording spans about {seconds / 86_400:.1f} days and the limit is {MAX_DAYS};"
            " check its times, or split it"
        )


def check_long_enough(seconds: float) -> None:
    if seconds < MIN_SECONDS:
        raise FedEcgError(
            f"the recording is too short: it lasts {seconds:.2f} s;"
            f" give at least {MIN_SECONDS} s, and check the sampling rate"
        )
