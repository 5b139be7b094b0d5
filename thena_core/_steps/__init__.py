"""Steps, how they nest, and the context that they are handed."""
