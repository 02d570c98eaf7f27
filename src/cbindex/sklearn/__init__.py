"""Estimators for scikit-learn. See docs/scikit-learn.md."""

from cbindex.sklearn.neighbours import KNeighborsTransformer, NearestNeighbors, RadiusNeighborsTransformer
from cbindex.sklearn.transformers import PLSA, CorrespondenceAnalysis, VisualWords

__all__ = [
    "PLSA",
    "CorrespondenceAnalysis",
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
    "VisualWords",
]
