"""The link model against Linux, with packets that nftables really drops."""
