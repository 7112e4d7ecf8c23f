"""Which objects get only their declared keys, under `extra_keys=False`."""

from ..shapes.containers import ArrayShape, KeyRule, ObjectShape, OtherKeys
from ..shapes.nodes import EVERY_KIND, NEVER, Node, Shapes, all_of, only
from ..shapes.values import Kind

_MAX_NESTED_ARRAYS = 4


class Closure:
    def __init__(self) -> None:
        self._welcome = Node(self._welcoming, lambda: NEVER)

    def _welcoming(self) -> Shapes:
        """Every value, with other keys welcome at any depth."""
        objects = [ObjectShape(rules=(KeyRule(self._welcome),), other_keys=OtherKeys.WELCOME)]
        arrays = [ArrayShape(rest=self._welcome)]
        return only(Kind.OBJECT, objects, only(Kind.ARRAY, arrays, EVERY_KIND))

    def closes(self, shape: ObjectShape) -> bool:
        if shape.other_keys is not OtherKeys.LISTED:
            return False
        return shape.min_size <= sum(shape.node_at(name) is not NEVER for name in shape.names)

    def node_at(self, shape: ObjectShape, key: str) -> Node:
        """A condition sees a value only once it is whole, too late to admit keys within it."""
        node = shape.node_at(key)
        wishes = (wish for condition in shape.conditions for wish in condition.wishes(key))
        return all_of([node, self._welcome]) if any(map(_declares_keys, wishes)) else node


def _declares_keys(node: Node, depth: int = 0) -> bool:
    if depth > _MAX_NESTED_ARRAYS:
        return False
    arrays = filter(None, node.shapes[Kind.ARRAY])
    items = (item for array in arrays for item in (*array.prefix, array.rest))
    is_marked = any(shape and shape.other_keys for shape in node.shapes[Kind.OBJECT])
    return is_marked or any(_declares_keys(item, depth + 1) for item in items)
