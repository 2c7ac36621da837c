"""Terminal summaries and the HTML report."""
