"""Where records are kept, and who may write to each."""
