"""Bring the records of earlier releases up to date as they are read, so that no other code knows of their formats.

Release 0.1.0 wrote format 1, and release 0.2.0 wrote format 2. Each step takes one kind of record from one format to
the next, in place. Nothing is written back: a record changes on disk only when a run or an export writes it anew.

Plans and the records of trials need no step, since later formats have only given them fields with defaults.
"""
