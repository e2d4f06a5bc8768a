"""The wide benchmark's results as Markdown."""

SIZES = ("small", "large", "10x")
SIDES = ("python", "command")
QUICK = 0.1  # CPU seconds. Calls that stay below this are only listed.
LEGEND = """\
A cell holds CPU seconds / wall seconds / peak MB. For a Python call the memory is what it adds to
its process. For a command all three cover the whole process, with its imports and files. Growth is
the CPU time at 10× over that at the large size. The seed is {seed}.

| call | small | large | 10× | growth | command | small | large | 10× | growth |
|---|---|---|---|---|---|---|---|---|---|"""


def rows_of(suite):
    """The number of rows at each size that the suite has."""
    if not suite.large:
        return {"small": 0}
    return dict(zip(SIZES, (suite.small, suite.large, 10 * suite.large), strict=True))


def key_of(size, suite, entry, side):
    return f"{size}: {suite.name} {entry.label} {side}"


def markdown(suites, results):
    lines, quick = [LEGEND.format(seed=results["seed"])], []
    for suite in suites:
        rows = []
        for entry in suite.entries:
            call, command = (
                [results.get(key_of(size, suite, entry, side)) for size in SIZES] for side in SIDES
            )
            if not entry.command and all(is_quick(cost) for cost in call[: len(rows_of(suite))]):
                quick.append(f"`{entry.label}` ({suite.name})")
            elif any(call + command):
                name = f"`{entry.command.split()[0]}`" if entry.command else ""
                rows.append([entry.label * bool(entry.call), *cells(call), name, *cells(command)])
        sizes = [f"{count:,} rows" for count in rows_of(suite).values() if count]
        heading = [f"**{suite.title}**", *sizes, *[""] * (9 - len(sizes))]
        lines += [f"| {' | '.join(row)} |" for row in ([heading, *rows] if rows else [])]
    if quick:
        lines.append(f"\nThese take under {QUICK} CPU seconds at every size: {', '.join(quick)}.")
    return "\n".join(lines)


def is_quick(cost):
    return bool(cost) and cost.get("cpu", QUICK) < QUICK


def cells(costs):
    large, largest = (cost and cost.get("cpu") for cost in costs[1:])
    return [*map(cell, costs), f"{largest / large:.1f}" if large and largest else ""]


def cell(cost):
    if not cost:
        return ""
    if "status" in cost:
        return cost["status"]
    return f"{seconds(cost['cpu'])} / {seconds(cost['wall'])} / {cost['megabytes']:,.0f}"


def seconds(value):
    return f"{value:.{2 if value < 1 else 1 if value < 10 else 0}f}"
