"""What is asked of a finished fit: its verdict, its ranks, its fit to the data."""
