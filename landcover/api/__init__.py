"""The functions of the `landcover` namespace, in a module for each topic.

Each opens its inputs through a `Call`, and then imports and calls one workflow.
"""
