"""The result files, and writing them safely."""
