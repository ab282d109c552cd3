"""Where input files come from: disk, S3, a download or the demo; their archives; and the cache."""
