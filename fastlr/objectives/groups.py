"""Groups of classes that are confused with one another far more than with the rest.

Moving all of a group's scores together meets much less curvature than its classes have one by one, so a
preconditioner that treats each class alone barely moves them. It gives each group a block of its own.
"""

import numpy as np

from fastlr.objectives.objective import Loss

_MOST_CLASSES = 128  # beyond this, measuring the confusion costs more than a pass
_ISOLATED = 0.3  # a group has at most this share of the curvature that its parts imply


def isolated_groups(loss: Loss, coef: np.ndarray) -> np.ndarray | None:
    """A (classes, groups) array of 0 and 1, from merging the most confused clusters two at a time."""
    n_classes, groups = loss.extent.n_scores, []
    if 4 <= n_classes <= _MOST_CLASSES:
        links, members = loss.confusion(coef), np.eye(n_classes)
        np.fill_diagonal(links, 0)
        implied = links.sum(axis=1)
        for _ in range(n_classes - 2):
            cuts = np.sqrt(links.sum(axis=1)) + np.finfo(float).tiny ** 0.25
            kept, merged = divmod(int((links / cuts / cuts[:, None]).argmax()), n_classes)
            if kept == merged:
                break
            for array in (links, links.T, members, implied):
                array[kept] += array[merged]
                array[merged] = 0
            links[kept, kept] = 0
            # Moving a group one way is the same as moving all other classes the other way.
            cut = links[kept].sum()
            if cut < _ISOLATED * min(implied[kept], implied.sum() - implied[kept]):
                groups.append(members[kept].copy())
                implied[kept] = cut
    return np.transpose(groups) if groups else None
