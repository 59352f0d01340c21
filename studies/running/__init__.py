"""Running a study: cells, workers, resuming and pages."""
