"""Where a user's table comes from: a file, a folder, a Delta table or a query, part by part."""
