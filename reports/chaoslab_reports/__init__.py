"""History in; measures, verdicts, charts and pages out."""
