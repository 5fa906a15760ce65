"""A step's folder. It is found by a key of all that the step depends on, so a change never overwrites one."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from sequent_prover.problems.problem import fingerprint
from sequent_runtime.files import replacing

_KEY, _DONE = ".key", ".done"


@dataclass
class Step:
    name: str
    description: str
    work: Callable[[Path], object]
    key: str
    """Two steps with one key can share a folder."""
    result: str
    """What later steps depend on: the key, and whatever only lets the step go further, such as a budget."""
    folder: Path

    @classmethod
    def within(
        cls,
        out: Path,
        name: str,
        description: str,
        work: Callable[[Path], object],
        depends_on: object,
        extent: object,
    ) -> "Step":
        key = fingerprint([name, depends_on])
        first, other = out / name, out / f"{name}.{key[:8]}"
        free = not other.exists() and (not any(first.glob("*")) or _read(first / _KEY) == key)
        return cls(name, description, work, key, fingerprint([key, extent]), first if free else other)

    @property
    def is_done(self) -> bool:
        return _read(self.folder / _DONE) == self.result

    def run(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._mark(_KEY, self.key)
        self.work(self.folder)
        self._mark(_DONE, self.result)

    def _mark(self, name: str, text: str) -> None:
        with replacing(self.folder / name) as file:
            file.write(text.encode())


def _read(path: Path) -> str | None:
    return path.read_text() if path.is_file() else None
