"""Attaching specs to environments, and the wrappers that go around them."""

from masa_spec.wrappers.lists import DummyVecWrapper, VecWrapper
from masa_spec.wrappers.normalising import NormWrapper, VecNormWrapper
from masa_spec.wrappers.observations import FlattenDictObsWrapper, OneHotObsWrapper

__all__ = [
    "DummyVecWrapper",
    "FlattenDictObsWrapper",
    "NormWrapper",
    "OneHotObsWrapper",
    "VecNormWrapper",
    "VecWrapper",
]
