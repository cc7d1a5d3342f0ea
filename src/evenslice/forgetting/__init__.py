"""From a request to its receipt. `collector` is the only module that deletes artifacts."""
