"""The syntax tree of formulas. Printing a node gives its standard spelling."""

import re
from collections.abc import Iterator, Mapping

from fieldfit.io.archive import storable

BARE_NAME = r"[^\W\d][\w.]*"
# Left-associative operators, from the loosest binding to the tightest.
LEVELS = (("|", "||"), ("&",), ("==", "!=", "<", "<=", ">", ">="), ("+", "-"), ("*", "/"), (":",))


class Node:
    def children(self) -> tuple["Node", ...]:
        return ()

    @property
    def binding(self) -> int:
        """How tightly the node holds together when printed inside another."""
        return len(LEVELS) + 2

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children():
            yield from child.walk()

    def names(self) -> list[str]:
        return [node.name for node in self.walk() if isinstance(node, Name)]


@storable
class Name(Node):
    name: str

    def __str__(self) -> str:
        return self.name if re.fullmatch(BARE_NAME, self.name) else f"`{self.name}`"


@storable
class Literal(Node):
    value: float | str | bool | None

    def __str__(self) -> str:
        return repr(self.value).removesuffix(".0")


@storable
class Items(Node):
    items: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.items

    def __str__(self) -> str:
        return f"[{', '.join(map(str, self.items))}]"


@storable
class Call(Node):
    function: str
    arguments: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()

    def children(self) -> tuple[Node, ...]:
        return (*self.arguments, *(value for _, value in self.keywords))

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{key}={value}" for key, value in self.keywords)]
        return f"{self.function}({', '.join(parts)})"


@storable
class Negative(Node):
    operand: Node

    def children(self) -> tuple[Node, ...]:
        return (self.operand,)

    @property
    def binding(self) -> int:
        return len(LEVELS)

    def __str__(self) -> str:
        return f"-{_inside(self.operand, self)}"


@storable
class Operation(Node):
    """Operands joined by operators of one level. A long sum is wide, not deep."""

    operators: tuple[str, ...]
    operands: tuple[Node, ...]

    def children(self) -> tuple[Node, ...]:
        return self.operands

    @property
    def binding(self) -> int:
        levels = (number for number, level in enumerate(LEVELS) if self.operators[0] in level)
        return next(levels, len(LEVELS) + 1)

    def steps(self) -> Iterator[tuple[str, Node]]:
        """Each operator with its right operand."""
        return zip(self.operators, self.operands[1:], strict=True)

    def __str__(self) -> str:
        rest = ((":" if op == ":" else f" {op} ") + _inside(n, self) for op, n in self.steps())
        return _inside(self.operands[0], self) + "".join(rest)


def _inside(child: Node, parent: Node) -> str:
    return str(child) if child.binding > parent.binding else f"({child})"


def as_written(node: Node) -> str:
    """A node's name in results and messages: a column's own name, without backticks."""
    return node.name if isinstance(node, Name) else str(node)


def substituted(node: Node, replacements: Mapping[str, Node]) -> Node:
    """An expression with some of its names replaced."""
    children = tuple(substituted(child, replacements) for child in node.children())
    match node:
        case Name(name):
            return replacements.get(name, node)
        case Call(function, _, ()):
            return Call(function, children)
        case Negative():
            return Negative(*children)
        case Operation(operators):
            return Operation(operators, children)
    return node
