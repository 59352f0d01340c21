from .running.runner import run_study as run_study

STUDIES: dict[str, str]
