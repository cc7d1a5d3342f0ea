"""What each method computes. `evenslice.methods.catalog` registers them."""
