"""The student's entry. It is not in the catalogue, since no space lists it: `confirm.student` adds its cell."""

from dataclasses import replace

from compalign_ray.models.entry import Entry
from compalign_ray.models.inputs import RAW_TEXT
from compalign_ray.models.student.network import Student, StudentSettings

NAME = "student"
ENTRY = Entry(Student, (StudentSettings,), inputs=replace(RAW_TEXT, tokens=False), learner="distiller", uses_gpu=False)
