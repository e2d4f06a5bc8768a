"""Text to syntax trees. Nothing in a formula ever reaches Python's `eval`."""

import re
from typing import NoReturn

from fieldfit.errors import InputError
from fieldfit.formula.syntax import (
    BARE_NAME,
    LEVELS,
    Call,
    Items,
    Literal,
    Name,
    Negative,
    Node,
    Operation,
)

MAX_LENGTH = 50_000
MAX_NESTING = 30  # of brackets while reading, and then of calls and operators
SMALLEST, LARGEST = 1e-100, 1e100  # a number beyond these overflows in the sums of squares

_TOKEN = re.compile(
    rf"""(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
       | (?P<name>{BARE_NAME})
       | (?P<quoted>`[^`]+`)
       | (?P<text>"[^"]*"|'[^']*')
       | (?P<symbol>\*\*|\|\||[=!<>]=|[-+*/:^|&<>=~(),\[\]])
       | (?P<other>\S)""",
    re.VERBOSE,
)
_MODIFIERS = ("censored", "trials", "bounds")
_CONSTANTS = {"True": True, "TRUE": True, "False": False, "FALSE": False, "None": None}


def parse_line(text: str) -> tuple[Node, Node]:
    """The two sides of ``left ~ right``."""
    parser = _Parser(text)
    left, right = parser.up_to("~"), parser.up_to("")
    for node in right.walk():
        if isinstance(node, Call) and node.function in _MODIFIERS:
            raise InputError(
                f"{node} describes the response. Move it left of '~', as in "
                f"'{left} | {node} ~ ...'."
            )
    return left, right


def parse_expression(text: str) -> Node:
    return _Parser(text).up_to("")


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise InputError(f"A formula may nest at most {MAX_NESTING} levels deep.")


def _depth(node: Node) -> int:
    depth, level = 0, [node]
    while level:
        depth, level = depth + 1, [child for each in level for child in each.children()]
    return depth


def _number(token: str) -> Literal:
    value = float(token)
    if value and not SMALLEST <= value <= LARGEST:
        raise InputError(
            f"The number {token[:30]} is not between {SMALLEST:g} and {LARGEST:g}. Change units."
        )
    return Literal(value)


class _Parser:
    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise InputError(f"A formula line may have at most {MAX_LENGTH:,} characters.")
        self.text = text
        self.tokens = [(m.lastgroup, m.group(), m.start()) for m in _TOKEN.finditer(text)]
        self.tokens += [("end", "", len(text))] * 2
        self.at = 0
        self.depth = 0

    def peek(self, ahead: int = 0) -> str:
        return self.tokens[self.at + ahead][1]

    def take(self, *wanted: str) -> str | None:
        token = self.peek()
        if token not in wanted:
            return None
        self.at += 1
        return token

    def up_to(self, token: str) -> Node:
        """An expression, and then this token."""
        node = self.expression()
        if self.take(token) is None:
            self.fail(f"'{token}'" if token else "an operator such as '+', or the end")
        _check_depth(_depth(node))  # one bracket can hold operators of every level
        return node

    def fail(self, wanted: str) -> NoReturn:
        kind, token, position = self.tokens[self.at]
        found = f"'{token}' at character {position + 1}" if token else "the end"
        hint = " Put `backticks` around a column name with spaces or symbols."
        raise InputError(
            f"Cannot read '{self.text[:200]}': expected {wanted}, but found {found}."
            + (hint if kind in ("name", "other") else "")
        )

    def expression(self, level: int = 0) -> Node:
        if level == len(LEVELS):
            return self.signed()
        operators, operands = [], [self.expression(level + 1)]
        while operator := self.take(*LEVELS[level]):
            operators.append(operator)
            operands.append(self.expression(level + 1))
        return Operation(tuple(operators), tuple(operands)) if operators else operands[0]

    def signed(self) -> Node:
        self.depth += 1
        _check_depth(self.depth)
        node: Node
        if sign := self.take("+", "-"):
            node = self.signed() if sign == "+" else Negative(self.signed())
        else:
            node = self.atom()
            if self.take("**", "^"):
                node = Operation(("**",), (node, self.signed()))
        self.depth -= 1
        return node

    def atom(self) -> Node:
        kind, token, _ = self.tokens[self.at]
        if kind in ("other", "end") or (kind == "symbol" and token not in "(["):
            self.fail("a name, a number or '('")
        self.at += 1
        if kind == "number":
            return _number(token)
        if kind in ("text", "quoted"):
            return Literal(token[1:-1]) if kind == "text" else Name(token[1:-1])
        if kind == "symbol":
            items = self.listed(")" if token == "(" else "]")
            return items[0] if token == "(" and len(items) == 1 else Items(tuple(items))
        if self.take("("):
            keywords: dict[str, Node] = {}
            arguments = self.listed(")", keywords)
            return Call(token.removeprefix("np."), tuple(arguments), tuple(keywords.items()))
        return Literal(_CONSTANTS[token]) if token in _CONSTANTS else Name(token)

    def listed(self, closing: str, keywords: dict[str, Node] | None = None) -> list[Node]:
        """Comma-separated items up to a closing bracket. Named ones go into `keywords`."""
        items = []
        while not self.take(closing):
            if keywords is not None and self.peek(1) == "=":
                name = self.peek()
                if self.tokens[self.at][0] != "name" or name in keywords:
                    self.fail("an option that has not been given yet")
                self.at += 2
                keywords[name] = self.expression()
            else:
                items.append(self.expression())
            if self.peek() != closing and not self.take(","):
                self.fail(f"',' or '{closing}'")
        return items
