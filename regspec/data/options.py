"""What `table(...)` can say about a data file."""

from dataclasses import dataclass, fields

from regspec.errors import DataError, listing


@dataclass(frozen=True)
class FileOptions:
    """The reader works out whatever is left out."""

    sep: str | None = None
    decimal: str | None = None
    # Marks for a missing value, besides the usual ones.
    na: tuple[str, ...] = ()
    # A name, or a number counted from 1.
    sheet: str | int | None = None
    # Lines or rows above the header.
    skip: int | None = None
    encoding: str | None = None

    def only(self, meaningful: set[str], source: str) -> None:
        """Refuse options that have no meaning for this source, as nothing typed may be ignored."""
        given = [field.name for field in fields(self) if getattr(self, field.name) not in (None, ())]
        if idle := [f"{name}=" for name in given if name not in meaningful]:
            raise DataError(f"{listing(idle)} cannot be used with {source}.")
