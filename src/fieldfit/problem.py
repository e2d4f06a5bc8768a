from fieldfit.io.archive import storable


@storable
class Problem:
    """A reason to doubt a fit."""

    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"
