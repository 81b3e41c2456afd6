"""LightGBM's trees: trained quietly and repeatably, then kept and scored as plain arrays.

Scoring tests each split on a block of rows at once and strikes out the leaves that it rules out
(Lucchese et al.'s QuickScorer). That is many times faster than walking each tree for each row.
"""

from typing import Any, Self

import numpy as np
from numba import njit

from touchline.arrays import Floats, Ints
from touchline.saved import Array, Saved

QUIET_AND_REPEATABLE = {"verbose": -1, "deterministic": True, "force_col_wise": True, "seed": 0}
PATIENCE = 30
MOST_LEAVES, MOST_CATEGORIES = 32, 64  # one bit each
BLOCK_ROWS = 1024
BLANK_LEFT, BLANK_RIGHT, CATEGORICAL = range(3)
# The place of an integer's lowest bit is found by a de Bruijn sequence.
DE_BRUIJN = 0x077CB531
SLOT_OF_LEAF = (DE_BRUIJN << np.arange(MOST_LEAVES)) % 2**32 >> 27


def train(
    settings: dict[str, Any], trees: int, rows: dict[str, Any], check: dict[str, Any] | None = None
) -> Any:
    """`rows` are a Dataset's arguments. With `check`, it stops once those rows no longer gain."""
    return _trained(settings, trees, rows, check, PATIENCE)[0]


def learning_curve(
    settings: dict[str, Any], trees: int, rows: dict[str, Any], check: dict[str, Any], patience: int
) -> Floats:
    """The loss on `check` after each tree."""
    [[losses]] = (
        own.values() for own in _trained(settings, trees, rows, check, patience)[1].values()
    )
    return np.array(losses)


def _trained(
    settings: dict[str, Any], trees: int, rows: Any, check: Any, patience: int
) -> tuple[Any, dict[str, dict[str, list[Any]]]]:
    import lightgbm  # takes over a second

    losses: dict[str, dict[str, list[Any]]] = {}
    watching: Any = [
        lightgbm.early_stopping(patience, verbose=False),
        lightgbm.record_evaluation(losses),
    ]
    booster = lightgbm.train(
        QUIET_AND_REPEATABLE | {"num_threads": 1} | settings,
        lightgbm.Dataset(**rows),
        trees,
        valid_sets=[lightgbm.Dataset(**check)] if check else None,
        callbacks=watching if check else None,
    )
    return booster, losses


class Forest(Saved):
    ends: Array = np.empty(0, np.int64)  # of each tree's splits
    values: Array = np.empty((0, MOST_LEAVES))  # [tree, a leaf's slot]
    # Each split's feature, kind, leaves that going right keeps, and categories that go left.
    splits: Array = np.empty((0, 4), np.uint64)
    thresholds: Array = np.empty(0, np.float32)

    @classmethod
    def of(cls, booster: Any) -> Self:
        trees = [tree["tree_structure"] for tree in booster.dump_model()["tree_info"]]
        splits, thresholds, ends, values = [], [], [], np.zeros((len(trees), MOST_LEAVES))

        def visit(tree: int, node: dict[str, Any], first: int) -> int:
            """Leaves are numbered from the left. Returns the number after this node's last."""
            if "leaf_value" in node:
                values[tree, SLOT_OF_LEAF[first]] = node["leaf_value"]
                return first + 1
            middle, threshold, members = visit(tree, node["left_child"], first), 0.0, 0
            if node["decision_type"] == "==":
                kind, members = CATEGORICAL, sum(1 << int(c) for c in node["threshold"].split("||"))
            else:
                threshold = node["threshold"]
                left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
                kind = BLANK_LEFT if left else BLANK_RIGHT
            splits.append(
                (node["split_feature"], kind, 2**32 - 1 - (2**middle - 2**first), members)
            )
            thresholds.append(threshold)
            return visit(tree, node["right_child"], middle)

        for tree, root in enumerate(trees):
            visit(tree, root, 0)
            ends.append(len(splits))
        exact = np.clip(thresholds, -3e38, 3e38)
        near = exact.astype(np.float32)
        return cls(
            ends=np.array(ends, np.int64),
            values=values,
            splits=np.array(splits, np.uint64).reshape(-1, 4),
            thresholds=np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near),
        )

    @classmethod
    def joined(cls, forests: list[Self]) -> Self:
        """One whose score is the sum of theirs."""
        forests = [cls(), *forests]
        firsts = np.cumsum([0, *(len(forest.splits) for forest in forests)])
        parts = {
            name: np.concatenate([getattr(f, name) for f in forests]) for name in cls.model_fields
        }
        ends = [forest.ends + first for forest, first in zip(forests, firsts, strict=False)]
        return cls(**parts | {"ends": np.concatenate(ends)})

    def __call__(self, features: Floats) -> Floats:
        """The raw scores of [row, feature], in the single precision that it must be trained on."""
        columns = np.ascontiguousarray(features.T, np.float32)
        return _scores(columns, self.ends, self.values, self.splits, self.thresholds)


@njit(nogil=True, cache=True)
def _scores(
    columns: Floats, ends: Ints, values: Floats, splits: Ints, thresholds: Floats
) -> Floats:
    totals, every = np.zeros(columns.shape[1]), np.uint32(2**32 - 1)
    alive = np.empty(BLOCK_ROWS, np.uint32)
    for low in range(0, len(totals), BLOCK_ROWS):
        total = totals[low : low + BLOCK_ROWS]
        for tree in range(len(ends)):
            alive[:] = every
            for split in range(ends[tree - 1] if tree else 0, ends[tree]):
                cells, kind = columns[splits[split, 0], low : low + BLOCK_ROWS], splits[split, 1]
                kept = np.uint32(splits[split, 2])
                members = splits[split, 3]
                threshold = thresholds[split]
                if kind == BLANK_LEFT:
                    for row in range(len(cells)):
                        alive[row] &= kept if cells[row] > threshold else every
                elif kind == BLANK_RIGHT:
                    for row in range(len(cells)):
                        alive[row] &= every if cells[row] <= threshold else kept
                else:
                    for row in range(len(cells)):
                        is_member = members >> np.uint64(np.int32(cells[row])) & np.uint64(1)
                        alive[row] &= every if is_member else kept
            for row in range(len(total)):
                lowest = np.int64(alive[row]) & -np.int64(alive[row])
                total[row] += values[tree, (lowest * DE_BRUIJN & 2**32 - 1) >> 27]
    return totals
