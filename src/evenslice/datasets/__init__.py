"""From any source to one record format. Nothing here knows of shards."""
