"""The task of naming the relation between two entities that are marked in a text."""

from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.label import Classification
from compalign_ray.tasks.mixing import Mixing
from compalign_ray.tasks.settings import ClassSettings

RELATION = TaskKind(
    name="relation",
    metrics=("semeval-f1",),
    task=Classification,
    settings=(ClassSettings,),
    entities=True,
    mixing=Mixing(),
)
