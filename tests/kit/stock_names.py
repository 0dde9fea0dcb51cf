"""Makes a model know its variables as in stock Ray and commit 0403953: one for each name."""

import os
import runpy
import types
from unittest import mock

from ray.rllib.models.tf import tf_modelv2


def named_as_in_stock_ray():
    stock = runpy.run_path(f"{os.environ['STOCK_RAY']}/ray/rllib/models/tf/tf_modelv2.py")
    find = types.FunctionType(stock["TFModelV2"]._find_sub_modules.__code__, vars(tf_modelv2))
    return mock.patch.object(tf_modelv2.TFModelV2, "_find_sub_modules", staticmethod(find))
