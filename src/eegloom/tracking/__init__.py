"""Record runs, curves and models in MLflow. No other package imports MLflow.

A stage writes its `Record` to a folder through a `Recorder`, and a `Delivery` sends that folder to
MLflow. Nothing here scores a model: the caller passes in the rule that chooses the champion.
"""
