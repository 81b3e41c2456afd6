"""The report: pages are made here as plain data, and `static/` draws them in the browser."""
