"""One module for each check. `catalogue` lists them."""
