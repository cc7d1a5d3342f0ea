"""Ids as people write them: deletion lists, exported requests, and other spellings."""
