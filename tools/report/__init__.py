"""``--html``: one page that shows a compilation, and how its result ran."""
