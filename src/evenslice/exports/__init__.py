"""From a new export of a source to accepted records: reading its parts, and the gate."""
