"""Tagged unions: writes a discriminator's tag, and tells many branches apart by their tags."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...terms.algebra import Words, negate, words
from ..shapes.containers import ObjectShape
from ..shapes.nodes import NEVER, WHOLE, Node, Shape, Shapes, only
from ..shapes.scalars import StringShape
from ..shapes.values import Kind
from .document import Subschema

_FEW_BRANCHES = 8


def branches_of(schema: Subschema, keyword: str) -> list[Node]:
    """A `discriminator`'s tag is written even if it is optional, as pydantic makes it."""
    match schema.contents.get("discriminator"):
        case {"propertyName": str(tag)}:
            is_shared = tag in schema.mapping("properties")
            return [_tagged(branch, tag, is_shared) for branch in schema.nodes(keyword)]
    return schema.nodes(keyword)


def _tagged(branch: Node, tag: str, is_shared: bool) -> Node:
    """Validators ignore the keyword, so a value that only lacks its tag does not surely fail."""
    leading = ObjectShape(required=(tag,), tags=(tag,))

    def with_tag(shape: ObjectShape) -> ObjectShape | None:
        is_declared = is_shared or tag in shape.members
        return leading.meet(shape) if is_declared and shape.node_at(tag) is not NEVER else shape

    def expand() -> Shapes:
        shapes = branch.shapes
        objects = shapes[Kind.OBJECT]
        return shapes if objects is WHOLE else only(Kind.OBJECT, map(with_tag, objects), shapes)

    return Node(expand, lambda: ~branch)


def rivals(branches: Sequence[Node]) -> Iterator[list[Node]]:
    """For each branch, the others that may share a value with it. Comparing each pair is slow."""
    tags = _tags(branches) if len(branches) > _FEW_BRANCHES else {}
    untagged = [index for index in range(len(branches)) if index not in tags]
    holders: dict[str, list[int]] = {}
    for index, values in tags.items():
        for value in values:
            holders.setdefault(value, []).append(index)
    for index in range(len(branches)):
        if index in tags:
            others = sorted({*untagged, *(i for value in tags[index] for i in holders[value])})
        else:
            others = list(range(len(branches)))
        yield [branches[other] for other in others if other != index]


def _tags(branches: Sequence[Node]) -> dict[int, tuple[str, ...]]:
    """By branch, its values for the key that has the most different ones."""
    listed = [dict(_listed_members(branch)) for branch in branches]
    variety = Counter(key for key, _ in dict.fromkeys(m for each in listed for m in each.items()))
    if not variety:
        return {}
    key = max(variety, key=variety.__getitem__)
    return {
        index: members[key]
        for index, members in enumerate(listed)
        if key in members and _rejects_other_tags(branches[index], key, members[key])
    }


def _listed_members(branch: Node) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The required members that are one of some strings, if the branch holds only objects."""
    if isinstance(shape := _sole_shape(branch), ObjectShape):
        for key in shape.required:
            member = _sole_shape(shape.node_at(key))
            if isinstance(member, StringShape) and isinstance(member.term, Words):
                yield key, member.term.words


def _sole_shape(node: Node) -> Shape | None:
    shapes = [shape for union in node.peek() or () for shape in union]
    return shapes[0] if len(shapes) == 1 else None


def _rejects_other_tags(branch: Node, key: str, values: tuple[str, ...]) -> bool:
    """Not a given: a node leaves out values on which validators disagree."""
    other = _node(StringShape(negate(words(values))))
    return _node(ObjectShape({key: other}, (key,))).implies(~branch, 0)


def _node(shape: Shape) -> Node:
    return Node(lambda: only(shape.kind, [shape]), lambda: NEVER)
