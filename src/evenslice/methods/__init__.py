"""What each method is called, takes, needs first and costs. Nothing here imports torch."""
