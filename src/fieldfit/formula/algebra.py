"""Wilkinson's operators: from a right-hand side to a list of products of factors."""

from collections.abc import Iterable

from fieldfit.errors import InputError
from fieldfit.formula.syntax import Call, Literal, Name, Negative, Node, Operation

Product = tuple[Node, ...]  # the intercept is the empty product
_Sum = dict[frozenset[Node], Product]  # by their factors, so that b:a is a:b
MAX_PRODUCTS = 2_000
MAX_ORDER = 8


def is_bar(node: Node) -> bool:
    return isinstance(node, Operation) and node.operators[0] in ("|", "||")


def expand(right: Node) -> list[Product]:
    """The products of a right-hand side, lowest order first, with the intercept unless removed."""
    return sorted(_add({frozenset(): ()}, "+", right).values(), key=len)


def products_of(node: Node) -> list[Product]:
    """The products that a node stands for, with no implied intercept."""
    if isinstance(node, Name | Call) or is_bar(node):
        return [(node,)]
    if not isinstance(node, Operation) or node.operators[0] in ("+", "-"):
        return list(_add({}, "+", node).values())
    products = products_of(node.operands[0])
    for operator, operand in node.steps():
        products = _combine(products, operator, operand)
    return products


def _add(products: _Sum, sign: str, node: Node) -> _Sum:
    """In place, or a long sum would take quadratic time."""
    opposite = "-" if sign == "+" else "+"
    if isinstance(node, Negative):
        return _add(products, opposite, node.operand)
    if isinstance(node, Operation) and node.operators[0] in ("+", "-"):
        for operator, operand in [("+", node.operands[0]), *node.steps()]:
            products = _add(products, sign if operator == "+" else opposite, operand)
        return products
    if node in (Literal(0.0), Literal(1.0)):
        others: list[Product] = [()]
        sign = sign if node == Literal(1.0) else opposite
    elif isinstance(node, Name | Call | Operation):
        others = products_of(node)
    else:
        raise InputError(f"{node} is not a term. For arithmetic, write I(...).")
    if sign == "+":
        return _include(products, others)
    for product in others:
        products.pop(frozenset(product), None)
    return products


def _combine(left: list[Product], operator: str, operand: Node) -> list[Product]:
    if operator == "**":
        if not isinstance(operand, Literal) or operand.value not in range(1, MAX_ORDER + 1):
            raise InputError(f"The power {operand} is not an order of interaction. Write I(...).")
        if len(left) == 1:
            name = ":".join(map(str, left[0]))
            raise InputError(f"'{name}^{operand}' is just '{name}'. Write I({name}^{operand}).")
        products = left
        for _ in range(int(operand.value or 0) - 1):
            products = _cross(products, left)
        return products
    if operator not in (":", "*", "/") or isinstance(operand, Literal):
        raise InputError(f"'{operator} {operand}' is arithmetic or a test. Put it inside I(...).")
    right = products_of(operand)
    if operator == ":":
        return _cross(left, right)
    if operator == "*":
        return _unique(left + right + _cross(left, right))
    everything = tuple(dict.fromkeys(factor for product in left for factor in product))
    return _unique(left + _cross([everything], right))


def _cross(left: list[Product], right: list[Product]) -> list[Product]:
    return _unique(tuple(dict.fromkeys(a + b)) for a in left for b in right)


def _unique(products: Iterable[Product]) -> list[Product]:
    return list(_include({}, products).values())


def _include(found: _Sum, products: Iterable[Product]) -> _Sum:
    for product in products:
        found.setdefault(frozenset(product), product)
        if len(found) > MAX_PRODUCTS or len(product) > MAX_ORDER:
            raise InputError(
                f"A formula line may expand to at most {MAX_PRODUCTS:,} terms, "
                f"each of at most {MAX_ORDER} factors."
            )
    return found
