"""The two papers' experiments, and docs/results.md, which reports them."""
