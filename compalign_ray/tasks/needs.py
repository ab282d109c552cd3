"""What a trial needs of the prepared data, beyond tokens and views."""

from compalign_ray.models.fusion.consensus import ConsensusSettings
from compalign_ray.models.parsers.cvg import CandidateSettings
from compalign_ray.models.recipe import Recipe
from compalign_ray.tasks.examples import Structure
from compalign_ray.tasks.settings import TreeSettings


def reads_unlabelled(recipe: Recipe) -> bool:
    return recipe.model_settings(ConsensusSettings) is not None


def reads_phrases(recipe: Recipe) -> bool:
    return bool(recipe.framework.get("phrases"))


def candidates_wanted(recipe: Recipe) -> int:
    """Return how many trees the treebank's grammar has to propose for each sentence."""
    settings = recipe.model_settings(CandidateSettings)
    return settings.k_best if settings else 0


def structure_of(recipe: Recipe) -> Structure | None:
    """Return the trees that a trial reads. A model of sequences finds the labelled phrases in the given ones."""
    needs = recipe.entry.trees
    if needs is None:
        return Structure("given") if reads_phrases(recipe) else None
    source = recipe.pick(TreeSettings).trees
    return Structure(source, branching=needs == "any" and source == "dependency", categorised=needs == "categorised")
