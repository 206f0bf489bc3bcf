import os
from typing import Any, Callable, Iterable, Iterator, Sequence, Union, final

import numpy
import numpy.typing
import pandas

__version__: str

_Path = Union[str, os.PathLike[str]]
_Paths = Union[_Path, Iterable[_Path]]
_Texts = Union[str, Iterable[str]]
_List = Union[str, int, Iterable[Union[str, int]]]


class Error(Exception):
    """Has the message that the command line prints."""


class BadInput(Error, ValueError):
    """Exit status 2."""


class Refused(Error):
    """Exit status 3: permission, busy, unsupported."""


class Invalid(Error):
    """Exit status 4: a value that was asked for was not measured."""


@final
class Result:
    """Tables and facts, under the keys that the command's JSON has. It iterates over the rows of its main table."""

    def __getitem__(self, key: str) -> Any: ...
    def __iter__(self) -> Iterator[dict[str, Any]]: ...
    def __len__(self) -> int: ...
    def _repr_html_(self) -> str: ...
    def to_pandas(self, table: str | None = ...) -> pandas.DataFrame: ...
    def to_json(self) -> str: ...
    def to_csv(self) -> str: ...
    @property
    def tables(self) -> list[str]: ...
    @property
    def facts(self) -> dict[str, Any]: ...
    @property
    def notes(self) -> list[str]: ...
    @property
    def simulated(self) -> bool: ...
    @property
    def invalid(self) -> bool: ...


class Samples(dict[str, numpy.typing.NDArray[numpy.unsignedinteger[Any]]]):
    """A column for each field. The values of a column that has labels are indexes into them."""

    labels: dict[str, list[str]]
    notes: list[str]
    simulated: bool

    def to_pandas(self) -> pandas.DataFrame: ...


@final
class Counter:
    """Counts events from start() to stop(), or in a with block."""

    def start(self) -> None: ...
    def stop(self) -> None: ...
    def close(self) -> None: ...
    def read(self) -> Result: ...
    def __enter__(self) -> "Counter": ...
    def __exit__(self, *exception: object) -> None: ...
    def __getitem__(self, name: str) -> float: ...
    @property
    def result(self) -> Result: ...


@final
class Region:
    """A with block that `pmukit stat --regions` counts."""

    def __init__(self, name: str) -> None: ...
    def __enter__(self) -> None: ...
    def __exit__(self, *exception: object) -> None: ...


def topology(*, uncore: bool = ..., machine: str = ..., root: _Path | None = ...) -> Result:
    """As `pmukit topology`."""


def encode(events: _Texts, *, model: str | None = ..., core_type: str = ..., machine: str = ...,
           root: _Path | None = ..., event_files: _Paths | None = ..., perfmon: _Path | None = ...) -> Result:
    """As `pmukit events encode`."""


def count(events: _Texts | None = ..., *, groups: _Texts | None = ..., workload: str | None = ...,
          metrics: _Texts | None = ..., topdown: int | str | None = ..., parameters: _Texts | None = ...,
          cpus: _List | None = ..., access: str = ..., isolate: _Texts | None = ..., seed: int = ...,
          keep_watchdog: bool = ..., machine: str = ..., root: _Path | None = ..., event_files: _Paths | None = ...,
          perfmon: _Path | None = ...,
          hold: _Texts | None = ..., msr: _Texts | None = ..., load: _List | None = ...,
          load_rate: str | int | None = ...) -> Counter:
    """A Counter of this thread, or with `cpus` of those CPUs."""


def stat(events: _Texts | None = ..., work: Callable[[], object] | None = ..., *, groups: _Texts | None = ...,
         metrics: _Texts | None = ..., topdown: int | str | None = ..., parameters: _Texts | None = ...,
         command: Sequence[_Path] | None = ..., workload: str | None = ..., duration: float | None = ...,
         asm: str | None = ..., init: str | None = ..., pids: int | Iterable[int] | None = ...,
         method: str = ..., repeat: int = ..., cpus: _List | None = ..., access: str = ...,
         isolate: _Texts | None = ..., seed: int = ..., keep_watchdog: bool = ..., machine: str = ...,
         root: _Path | None = ..., event_files: _Paths | None = ..., perfmon: _Path | None = ...,
         hold: _Texts | None = ..., msr: _Texts | None = ..., load: _List | None = ...,
         load_rate: str | int | None = ...) -> Result:
    """As `pmukit stat`, also of a callable."""


def stat_from(path: _Path, *, model: str | None = ..., groups: _Texts | None = ..., metrics: _Texts | None = ...,
              topdown: int | str | None = ..., parameters: _Texts | None = ..., event_files: _Paths | None = ...,
              perfmon: _Path | None = ...) -> Result:
    """As `pmukit stat --from`."""


def sweep(work: Callable[[], object] | None = ..., thresholds: _List | None = ..., *, event: str = ...,
          over: str = ..., slice: float | None = ..., command: Sequence[_Path] | None = ...,
          asm: str | None = ..., init: str | None = ..., pids: int | Iterable[int] | None = ...,
          workload: str | None = ..., duration: float | None = ..., method: str = ..., repeat: int = ...,
          cpus: _List | None = ..., access: str = ..., isolate: _Texts | None = ..., seed: int = ...,
          keep_watchdog: bool = ..., machine: str = ..., root: _Path | None = ..., event_files: _Paths | None = ...,
          perfmon: _Path | None = ...,
          hold: _Texts | None = ..., msr: _Texts | None = ..., load: _List | None = ...,
          load_rate: str | int | None = ..., plot: _Path | None = ...) -> Result:
    """As `pmukit sweep`, also of a callable."""


def validate(events: _Texts | None = ..., *, kernels: _Texts | None = ..., claims: _Paths | None = ...,
             asm: str | None = ..., init: str | None = ..., expect: float | None = ...,
             tolerance: float | None = ..., all: bool = ..., html: _Path | None = ...,
             scan: str = ..., cpus: _List | None = ..., access: str = ..., isolate: _Texts | None = ...,
             seed: int = ..., keep_watchdog: bool = ..., machine: str = ..., root: _Path | None = ...,
             event_files: _Paths | None = ..., perfmon: _Path | None = ...,
             hold: _Texts | None = ..., msr: _Texts | None = ..., load: _List | None = ...,
             load_rate: str | int | None = ...) -> Result:
    """As `pmukit validate`."""


def claims(model: str, events: _Texts | None = ..., *, core_type: str = ..., event_files: _Paths | None = ...,
           perfmon: _Path | None = ...) -> Result:
    """As `pmukit validate --list-claims --model`."""


def record(events: _Texts | None = ..., *, output: _Path = ..., load_latency: int | None = ..., stores: bool = ...,
           data: bool = ..., uncore: _Texts | None = ..., user_only: bool = ..., frequency: int | None = ...,
           period: int | None = ..., call_graph: str | None = ..., allocations: bool = ..., buffer: int = ...,
           pids: int | Iterable[int] | None = ...,
           command: Sequence[_Path] | None = ..., workload: str | None = ..., duration: float | None = ...,
           cpus: _List | None = ..., access: str = ..., isolate: _Texts | None = ..., seed: int = ...,
           keep_watchdog: bool = ..., machine: str = ..., root: _Path | None = ..., event_files: _Paths | None = ...,
           perfmon: _Path | None = ...) -> Result:
    """As `pmukit record`."""


def report(paths: _Paths, *, by: _Texts = ..., top: int = ..., sort: str = ..., inclusive: bool = ...,
           events: _Texts | None = ..., where: _Texts | None = ..., min_latency: int | None = ...,
           time: str | None = ..., binaries: _Paths | None = ...) -> Result:
    """As `pmukit report`."""


def annotate(paths: _Paths, function: str, *,
             events: _Texts | None = ..., where: _Texts | None = ..., min_latency: int | None = ...,
             time: str | None = ..., binaries: _Paths | None = ...) -> Result:
    """As `pmukit report --annotate`."""


def folded(paths: _Paths, *, by: _Texts | None = ..., sort: str = ...,
           events: _Texts | None = ..., where: _Texts | None = ..., min_latency: int | None = ...,
           time: str | None = ..., binaries: _Paths | None = ...) -> str:
    """As `pmukit report --format folded`. Its notes are warnings."""


def page(paths: _Paths, *, by: _Texts = ..., top: int = ...,
         events: _Texts | None = ..., where: _Texts | None = ..., min_latency: int | None = ...,
         time: str | None = ..., binaries: _Paths | None = ...) -> str:
    """The text that `pmukit report --html` writes."""


def samples(path: _Path, *, by: _Texts | None = ...,
            events: _Texts | None = ..., where: _Texts | None = ..., min_latency: int | None = ...,
            time: str | None = ..., binaries: _Paths | None = ...) -> Samples:
    """The chosen samples of a profile, as NumPy columns."""


def run(path: _Path, *, output: _Path | None = ..., machine: str | None = ..., seed: int | None = ...,
        plot: _Path | None = ..., plot_x: str = ..., plot_y: _Texts | None = ...) -> Result:
    """As `pmukit run`."""


def compare(results: Iterable[Result | _Path] | dict[str, Result | _Path], *, plot: _Path | None = ...) -> Result:
    """As `pmukit compare`, also of Results."""


def merge(paths: _Paths) -> Result:
    """As `pmukit merge`."""
