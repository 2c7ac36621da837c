"""Pages, and their rendering for a terminal and as HTML."""
