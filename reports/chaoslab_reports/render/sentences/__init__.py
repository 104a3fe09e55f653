"""The words for what analysis/ found, shared by the reports and the charts."""
