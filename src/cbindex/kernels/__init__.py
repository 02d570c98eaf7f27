"""Compiled code: the JIT policy, SIMD primitives and the result collector."""
