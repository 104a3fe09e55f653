"""The analysis for people and programs: terminal, Markdown, HTML, charts and data files."""
