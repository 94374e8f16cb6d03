"""The one model of a table, and its forms as text, Markdown, HTML and CSV."""
