"""From a user's file or DataFrame to checked arrays."""
