"""The kinds of task, by the name that an exported model stores."""

from compalign_ray.tasks.brackets import BRACKETS
from compalign_ray.tasks.dependencies import DEPENDENCIES
from compalign_ray.tasks.label import LABEL
from compalign_ray.tasks.multi_label import MULTI_LABEL
from compalign_ray.tasks.regression import REGRESSION
from compalign_ray.tasks.relation import RELATION
from compalign_ray.tasks.score import SCORE
from compalign_ray.tasks.tagging import ROLES, SPANS, TAGS

KINDS = {
    kind.name: kind
    for kind in (LABEL, MULTI_LABEL, REGRESSION, SCORE, RELATION, DEPENDENCIES, BRACKETS, TAGS, SPANS, ROLES)
}
