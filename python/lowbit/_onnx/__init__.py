"""Reading, editing and writing ONNX files, for the quantizer, `compare` and the command line.

`loading` makes a `Graph` of a file: `scopes` resolves its functions and names, `opsets` raises its
opset, `constants` computes its weights, and `control_flow` opens its bodies. `saving` makes a file
or a session of a graph, and `tapped` runs one for its inner values. These import onnx, which is
slow; `external_data` does not.
"""
