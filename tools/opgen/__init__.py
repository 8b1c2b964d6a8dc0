"""Turns ops/*.yaml into C++ declarations, the Python binding table and typed stubs."""
