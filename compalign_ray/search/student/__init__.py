"""The student's cell, which the driver adds once the other cells are confirmed."""
