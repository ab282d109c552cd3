"""Natural logic (MacCartney and Manning 2009), and generated tasks whose labels it makes exact."""

from compalign_ray.logic.projection import AND, DOWNWARD, NOT, UPWARD, Edit, infer
from compalign_ray.logic.relations import Relation, between, join

__all__ = ["AND", "DOWNWARD", "NOT", "UPWARD", "Edit", "Relation", "between", "infer", "join"]
