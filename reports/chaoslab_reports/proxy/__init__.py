"""What `chaoslab proxy` saw of a real app: its history in; findings, a chart and a page out."""
