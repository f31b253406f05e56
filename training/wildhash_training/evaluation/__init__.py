"""`wildhash evaluate`: how well a bundle or an adapter finds labelled photos, by embeddings, by codes and by both."""
