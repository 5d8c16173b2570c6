"""blend: several kinds of evidence, mixed by a ranker that learns from the collection itself."""
