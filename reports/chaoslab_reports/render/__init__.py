"""The analysis for people and programs. Each part uses only those below it.

outputs.py     a command's document, exit status and files; data_files.py has those for scripts
reports/       each report as one document
charts/        a file for each chart
sentences/     the words for what analysis/ found; chart_titles.py has the title of each chart
terminal.py, markdown.py, html.py     the renderers, which alone escape users' text
document.py    the blocks that a document is made of
"""
