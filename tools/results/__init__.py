"""The pages of docs/results. Tools write data files, and each page is rendered from those alone."""
