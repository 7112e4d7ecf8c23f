"""Constraints of any size. Each label gives another one, so that no cache has it."""

from typing import Any

from loadtests.workloads import BOOLEAN, array, integer, one_of, record, text


def wide(size: int, label: int) -> dict[str, Any]:
    """An object with `size` optional properties of everyday kinds."""

    def value(number: int) -> Any:
        return (
            text(20 + number % 50),
            integer(0, 1000 + number),
            one_of(f"red {label}", f"green {number}"),
            array(record(done=BOOLEAN, note=text(30))),
        )[number % 4]

    properties = {f"field_{label}_{number}": value(number) for number in range(size)}
    return record(**properties) | {"required": []}


def enumeration(size: int, label: int) -> dict[str, Any]:
    return record(city=one_of(*(f"City {number} of {label}" for number in range(size))))


def union(size: int, label: int) -> dict[str, Any]:
    """A tagged union of `size` records."""
    tags = (f"event {number} of {label}" for number in range(size))
    return {"oneOf": [record(kind={"const": tag}, count=integer(0, 99)) for tag in tags]}


def patterns(size: int, label: int) -> dict[str, Any]:
    codes = (f"^(?=.*[0-9])[a-z0-9]{{4,{8 + n % 9}}}-{label}-{n}$" for n in range(size))
    properties = {f"code{n}": {"type": "string", "pattern": code} for n, code in enumerate(codes)}
    return record(**properties) | {"required": []}
