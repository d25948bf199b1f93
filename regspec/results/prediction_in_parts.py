"""The former home of this name."""

from regspec.partitioned.prediction import predict_in_parts

__all__ = ["predict_in_parts"]
