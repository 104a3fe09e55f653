"""`chaoslab init`: drafts a target file from a request, and from what one job showed."""
