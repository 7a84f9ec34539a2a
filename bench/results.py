"""Reads the CSV that bench/compare writes."""

import csv
from dataclasses import dataclass
from pathlib import Path

COMMON = ("q4_0", "q8_0", "q4_K", "q6_K")
FLOATS = ("f32", "f16", "bf16")
QUANTIZED = (
    *COMMON,
    *("q4_1", "q5_0", "q5_1", "mxfp4", "q2_K", "q3_K", "q5_K", "iq1_s", "iq1_m"),
    *("iq2_xxs", "iq2_xs", "iq2_s", "iq3_xxs", "iq3_s", "iq4_nl", "iq4_xs"),
)


@dataclass(frozen=True)
class Row:
    """A checked measurement. A number that does not apply is 0."""

    suite: str
    op: str
    precision: str
    type: str
    m: int
    n: int
    k: int
    us: float
    peer_us: float
    share: float
    packed: float
    host_bytes: int

    @property
    def speedup(self) -> float:
        return self.peer_us / self.us

    @property
    def label(self) -> str:
        return f"{self.op} {self.type} m={self.m} n={self.n}"


def parse_row(fields: dict[str, str]) -> Row:
    return Row(
        suite=fields["suite"],
        op=fields["op"],
        precision=fields["precision"],
        type=fields["type"],
        m=int(fields["m"]),
        n=int(fields["n"]),
        k=int(fields["k"]),
        us=float(fields["us"]),
        peer_us=float(fields["peer_us"] or 0),
        share=float(fields["share"] or 0),
        packed=float(fields["packed"] or 0),
        host_bytes=int(fields["host_bytes"] or 0),
    )


def read_rows(path: Path) -> list[Row]:
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file, restval="")
        try:
            return [parse_row(fields) for fields in reader]
        except KeyError as error:
            raise ValueError(f"{path} has no column {error}") from error
        except ValueError as error:
            raise ValueError(f"{path}, line {reader.line_num}: {error}") from error


def select(
    rows: list[Row], types: tuple[str, ...] = QUANTIZED + FLOATS, **equal: object
) -> list[Row]:
    """The rows of those types whose fields have the given values."""
    return [
        row
        for row in rows
        if row.type in types and all(getattr(row, name) == value for name, value in equal.items())
    ]
