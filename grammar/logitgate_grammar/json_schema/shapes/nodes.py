"""Sets of JSON values, with intersection, union and negation. They expand only when asked.

A node holds values that every validator accepts, and its negation values that every validator
rejects. The few on which validators disagree are in neither, so they are never written.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, Self

from ...errors import ConstraintError
from ...work import TOO_MANY_CASES, CacheFill, TooInvolvedError, spend
from .values import Kind, Object, Value, kind_of

_MAX_CASES = 2048
_MAX_IMPLICATION_DEPTH = 3


class Shape(ABC):
    """A set of values of one kind, described without any choice between alternatives."""

    kind: ClassVar[Kind]

    @abstractmethod
    def meet(self, other: Self) -> "Self | None":
        """The intersection, or None if it is plainly empty."""

    @abstractmethod
    def admits(self, value: Any) -> bool:
        """Whether it holds a value of its kind, in whatever order its keys come."""

    def implies(self, other: Self, depth: int) -> bool:
        """Whether it is plainly a subset. False means only that this is not known."""
        return self is other

    def certain_members(self) -> Iterator[tuple[str | int, "Node"]]:
        """Members that each of its values has, by key or index."""
        return iter(())

    @classmethod
    def unite(cls, shapes: Sequence[Self]) -> Sequence[Self]:
        """The same union in fewer shapes."""
        return shapes

    @classmethod
    def intersect(cls, left: Sequence[Self], right: Sequence[Self]) -> Sequence[Self]:
        spend(len(left) * len(right))
        if len(left) * len(right) > max(_MAX_CASES, len(left), len(right)):
            raise TooInvolvedError(TOO_MANY_CASES)
        met: list[Self] = []
        for shape in left:
            if len(right) > 1 and any(shape.implies(other, 0) for other in right):
                met.append(shape)
            else:
                met += filter(None, map(shape.meet, right))
        return cls.unite(met)


Shapes = tuple[tuple[Any, ...], ...]
"""A union: the shapes of each kind, where `WHOLE` stands for every value of the kind."""
WHOLE: tuple[None] = (None,)


class LoopError(ConstraintError):
    pass


class _Expanding(threading.local):
    def __init__(self) -> None:
        self.nodes: set[Node] = set()


_expanding = _Expanding()


class Node:
    __slots__ = ("_expand", "_meets", "_negate", "_negated", "_shapes", "atoms")

    def __init__(self, expand: Callable[[], Shapes], negate: Callable[[], "Node"]) -> None:
        self._expand = expand
        self._negate = negate
        self._shapes: Shapes | None = None
        self._negated: Node | None = None
        self._meets: dict[tuple[Node, ...], Node] | None = None
        self.atoms: tuple[Node, ...] = (self,)  # what it is the intersection of

    @property
    def shapes(self) -> Shapes:
        if self._shapes is None:
            if self in _expanding.nodes:
                raise LoopError("it refers to itself before any value is read")
            _expanding.nodes.add(self)
            try:
                with CacheFill():
                    spend(8)
                    self._shapes = self._expand()
            finally:
                _expanding.nodes.discard(self)
        return self._shapes

    def __invert__(self) -> "Node":
        if self._negated is None:
            self._negated = self._negate()
            if self._negated._negated is None and self._negated not in (ANYTHING, NEVER):
                self._negated._negated = self
        return self._negated

    def peek(self) -> Shapes | None:
        """The shapes, unless they depend on a node that is still being expanded."""
        try:
            return self.shapes
        except LoopError:
            return None

    @property
    def is_plainly_empty(self) -> bool:
        return (shapes := self.peek()) is not None and not any(shapes)

    def admits(self, value: Value) -> bool:
        shapes = self.shapes[kind_of(value)]
        if shapes is WHOLE:
            return True
        admitted = value.admitted if isinstance(value, Object) else {}
        if self not in admitted:
            with CacheFill():
                spend(len(shapes))
                admitted[self] = any(shape.admits(value) for shape in shapes)
        return admitted[self]

    def implies(self, other: "Node", depth: int) -> bool:
        if other is ANYTHING or self is NEVER or all(atom in self.atoms for atom in other.atoms):
            return True
        if depth > _MAX_IMPLICATION_DEPTH or not (mine := self.peek()):
            return False
        theirs = other.peek()
        return theirs is not None and all(map(_covered, mine, theirs, [depth + 1] * len(Kind)))


def _covered(mine: tuple[Any, ...], theirs: tuple[Any, ...], depth: int) -> bool:
    if theirs is WHOLE or not mine:
        return True
    spend(len(mine) * len(theirs))
    return mine is not WHOLE and all(any(a.implies(b, depth) for b in theirs) for a in mine)


EVERY_KIND: Shapes = (WHOLE,) * len(Kind)
NO_KIND: Shapes = ((),) * len(Kind)
ANYTHING: Node = Node(lambda: EVERY_KIND, lambda: NEVER)
NEVER: Node = Node(lambda: NO_KIND, lambda: ANYTHING)


def only(kind: Kind, shapes: Iterable[Shape | None], others: Shapes = NO_KIND) -> Shapes:
    return (*others[:kind], tuple(filter(None, shapes)), *others[kind + 1 :])


def with_negation(expand: Callable[[], Shapes], negated: Callable[[], Shapes]) -> Node:
    node: Node = Node(expand, lambda: Node(negated, lambda: node))
    return node


def restriction(
    kind: Kind,
    allowed: Callable[[], Iterable[Shape | None]],
    violations: Callable[[], Iterable[Shape | None]],
) -> Node:
    """A keyword that limits values of one kind, and like most of them ignores all others."""
    return with_negation(
        lambda: only(kind, allowed(), EVERY_KIND), lambda: only(kind, violations())
    )


def all_of(nodes: Iterable[Node]) -> Node:
    """Equal intersections are one node, or those of recursive schemas would never end."""
    atoms = tuple({atom: None for node in nodes if node is not ANYTHING for atom in node.atoms})
    if len(atoms) < 2:
        return atoms[0] if atoms else ANYTHING
    if NEVER in atoms:
        return NEVER
    meets = atoms[0]._meets = atoms[0]._meets or {}
    if atoms not in meets:  # their order counts, since it is that of an object's keys
        node = Node(
            lambda: _by_kind(_intersect_kind, atoms), lambda: any_of(~atom for atom in atoms)
        )
        node.atoms = atoms
        meets[atoms] = node
    return meets[atoms]


def any_of(nodes: Iterable[Node]) -> Node:
    members = tuple(dict.fromkeys(node for node in nodes if node is not NEVER))
    if len(members) < 2:
        return members[0] if members else NEVER
    if ANYTHING in members:
        return ANYTHING
    return Node(
        lambda: _by_kind(_unite_kind, members), lambda: all_of(~member for member in members)
    )


def _by_kind(combine: Callable[[Shapes], tuple[Any, ...]], nodes: Sequence[Node]) -> Shapes:
    return tuple(map(combine, zip(*(node.shapes for node in nodes), strict=True)))


def _intersect_kind(unions: tuple[tuple[Any, ...], ...]) -> tuple[Any, ...]:
    if not all(unions):
        return ()
    shapes: tuple[Any, ...] = WHOLE
    for union in unions:
        if union is not WHOLE and shapes:
            shapes = union if shapes is WHOLE else tuple(union[0].intersect(shapes, union))
    return shapes


def _unite_kind(unions: tuple[tuple[Any, ...], ...]) -> tuple[Any, ...]:
    if any(union is WHOLE for union in unions):
        return WHOLE
    shapes = list({shape: None for union in unions for shape in union})
    return tuple(shapes[0].unite(shapes) if len(shapes) > 1 else shapes)
