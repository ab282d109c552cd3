"""Running a study. Only `runtime`, `resources`, `worker` and `tuning` import Ray."""
