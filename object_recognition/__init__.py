"""Finding objects in frames without labels: proposals teach small CNNs, which run in play."""

from object_recognition.collection import ModelCollectionDAG, remove_mean
from object_recognition.focus import ModelFocusCNN

__all__ = ["ModelCollectionDAG", "ModelFocusCNN", "remove_mean"]
