"""Study and trial records, on disk or S3. The store is the truth; all else can be rebuilt from it."""
