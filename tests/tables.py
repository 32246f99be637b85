"""Small synthetic tables, and ways to write them."""

import csv
import io

import numpy as np


def shop_rows(n=120, seed=0):
    """A header and rows in which the outcome depends on the amount and the change."""
    rng = np.random.default_rng(seed)
    rows = [["order_id", "city", "amount", "change", "outcome"]]
    for i in range(n):
        amount, change = rng.uniform(100, 9000), rng.normal() * 5
        outcome = "kept" if amount / 1500 + change / 2 + rng.normal() / 2 > 3 else "returned"
        city = str(rng.choice(["Paris", "New York", "São Paulo, SP"]))
        rows.append([f"A{seed}-{i}", city, f"{amount:.2f}", f"{change:.1f}", outcome])
    return rows


def as_text(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def write(path, rows, **dialect):
    path.write_bytes(as_text(rows, **dialect).encode())
    return path


def rewrite(rows, column, change):
    """Apply `change` to the cells of one column, below the header."""
    at = rows[0].index(column)
    return [rows[0], *([*row[:at], change(row[at]), *row[at + 1 :]] for row in rows[1:])]


def with_cell(rows, line, column, text):
    rows = [list(row) for row in rows]
    rows[line - 1][rows[0].index(column)] = text
    return rows
