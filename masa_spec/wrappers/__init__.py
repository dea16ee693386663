"""Attaching specs to environments, and the wrappers that go around them."""

from masa_spec.compat.norm_wrappers import NormWrapper, VecNormWrapper
from masa_spec.compat.obs_wrappers import FlattenDictObsWrapper, OneHotObsWrapper
from masa_spec.compat.vec_wrappers import DummyVecWrapper, VecWrapper

__all__ = [
    "DummyVecWrapper",
    "FlattenDictObsWrapper",
    "NormWrapper",
    "OneHotObsWrapper",
    "VecNormWrapper",
    "VecWrapper",
]
