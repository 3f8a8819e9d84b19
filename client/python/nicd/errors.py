"""Every exception of the package."""


class Error(Exception):
    """`code` is the C library's nicd_status, or 0 if the failure is not the library's."""

    def __init__(self, message: str, code: int = 0) -> None:
        super().__init__(message)
        self.code = code


class NoDaemonError(Error, ConnectionError):
    """The daemon is not running, or did not answer."""


class UnknownFlowError(Error, LookupError):
    """No flow has that name."""


class NotPermittedError(Error, PermissionError):
    """This user may not use the flow."""


class LimitError(Error):
    """A quota, a number of readers, memory or descriptors ran out."""


class StreamError(Error):
    """An iteration ended other than by the flow's removal or the end of its input."""


class UsageError(Error, ValueError):
    """A bad argument, or a call at the wrong time."""


class ClosedError(UsageError):
    """The reader or sender has been closed."""


class ReleasedError(UsageError):
    """The packets have been given back."""


class LayoutError(Error):
    """The bytes do not lie in memory as the view that was asked for needs."""


_BY_STATUS: dict[int, type[Error]] = {
    -1: UsageError, -2: NoDaemonError, -3: UnknownFlowError, -4: NotPermittedError, -5: LimitError,
    -7: LimitError, -8: LimitError, -10: NoDaemonError, -15: ReleasedError, -16: UsageError,
}


def from_status(status: int, message: bytes) -> Error:
    return _BY_STATUS.get(status, Error)(message.decode(errors="replace"), status)
