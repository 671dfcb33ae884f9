"""The back end of `torch.compile`.

Dynamo hands `backend` a graph. `linear` gives its linear layers operators of their own, and
AOTAutograd turns it into ATen operators without side effects. On the first call, `translation` has
PyTorch's ONNX exporter write each of those, `partition` cuts the graph around the ones that lowbit
lacks, and each `piece` becomes a session.
"""
