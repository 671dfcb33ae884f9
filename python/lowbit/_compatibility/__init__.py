"""What code that was written for ONNX Runtime needs beyond a session and its options.

`value`, `binding`, `background` and `initializers` are other ways to feed and run a session.
`replacement` puts lowbit under the name `onnxruntime`, with the modules of `contents`.
"""
