"""The exceptions that the package raises."""

BAD_TYPE, OUT_OF_BOUNDS, CONSTRAINT_VIOLATED, UNALIGNED = -3, -4, -8, -24


class Error(Exception):
    """Anything that Weft refuses."""

    __module__ = "weft"


class CompileError(Error):
    """The compiler refused the source or the options. The text is the compiler's."""

    __module__ = "weft"


class PipelineError(Error):
    """A call failed. The text is the runtime's, and `code` is what C would have been returned."""

    __module__ = "weft"

    def __init__(self, message: str, code: int = -1) -> None:
        super().__init__(message)
        self.code = code
