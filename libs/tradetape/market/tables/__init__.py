"""Tables as users save them. A file gives the same values as a clean one, or a message that names the cause.

    table = read_table(name, content, {"day": ["date", "trade date"], "weight": ["weight"]}, required=["day"])
    weights = [(row.day("day"), row.number("weight")) for row in table]

Nothing here knows what the table is about.
"""

from tradetape.market.tables.sheets import Sheet, read_sheets
from tradetape.market.tables.table import Columns, Row, Table, find_table, heading, read_table

__all__ = ["Columns", "Row", "Sheet", "Table", "find_table", "heading", "read_sheets", "read_table"]
