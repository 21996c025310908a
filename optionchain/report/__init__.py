"""One self-contained HTML page about one run or several. `page.write_report` makes it."""
