"""Prints a benchmark's rows as a Markdown table."""

from typing import Any

Row = dict[str, Any]


def table(title: str, rows: list[Row], label: str, column: str = "size", value: str = "{tflops:.0f}") -> None:
    columns = list(dict.fromkeys(row[column] for row in rows))
    print(f"\n{title}\n\n| | " + " | ".join(map(str, columns)) + " |\n|" + "---|" * (len(columns) + 1))
    for name in dict.fromkeys(label.format(**row) for row in rows):
        cells = {row[column]: value.format(**row) for row in rows if label.format(**row) == name}
        print(f"| {name} | " + " | ".join(cells.get(key, "") for key in columns) + " |", flush=True)
