"""Finding objects in frames without labels: proposals train small CNNs, which run in play."""

from object_recognition.focus.collection import ModelCollectionDAG, remove_mean
from object_recognition.focus.model import ModelFocusCNN

__all__ = ["ModelCollectionDAG", "ModelFocusCNN", "remove_mean"]
