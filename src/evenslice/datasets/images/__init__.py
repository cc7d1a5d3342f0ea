"""Image files: finding them, and turning them into pixels."""
