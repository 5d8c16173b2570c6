"""Tag tables. Every form opens as a `Table`, which one reader interprets and one writer edits."""
