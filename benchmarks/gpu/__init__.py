"""Train each model of the gpu preset for a moment on simulated signals, check it, and time it.

python -m benchmarks.gpu                            (a CUDA card)
python -m benchmarks.gpu --device cpu --shrink 32   (the same networks, in smaller batches)
python -m benchmarks.gpu --device cpu --small       (tiny networks, to see that it runs)

It needs neither DVC, Prefect, MLflow nor MNE, and ends with an error if a check fails.
"""
