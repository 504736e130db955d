"""A result as a file. Each form is made from the result alone, so a stored verdict can be written again at any time."""

from tradetape.evaluation.report.page import to_html
from tradetape.evaluation.report.tables import TABLES, Table, to_csv, to_json

__all__ = ["TABLES", "Table", "to_csv", "to_html", "to_json"]
