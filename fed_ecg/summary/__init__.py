"""From an analysis to one summary of plain data, from which the page and messages are made."""
