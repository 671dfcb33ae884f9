"""Comparing a quantized model, from any tool, with its float model, layer by layer.

`trace` runs each model once to see its tensors, `matching` pairs them, `layers` picks the pairs at
which to cut, and `measuring` runs the samples. `effects` follows each layer's error to the outputs,
and `advice` says what to do about it. These import onnx; `report` does not.
"""
