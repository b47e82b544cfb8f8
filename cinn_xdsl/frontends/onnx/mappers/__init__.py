"""The op mappers of ONNX, in a module for each family. All are imported with `frontends.onnx`."""
