"""Generated pairs with their relation in natural logic. Each text is its own parse."""

import numpy as np
import pyarrow as pa

from compalign_ray.logic import Relation, formulas, quantifiers, terms

LABELS = tuple(relation.value for relation in Relation)
_GENERATORS = {"formulas": formulas.generate, "terms": terms.generate, "quantifiers": quantifiers.generate}


def generate_pairs(target: str, seed: int) -> pa.Table:
    rows = pa.Table.from_pylist(list(_GENERATORS[target](np.random.default_rng(seed))))
    return rows.append_column("parse", rows["text"]).append_column("parse2", rows["text2"])
