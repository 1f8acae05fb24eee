"""All that `tw_flows` may use beyond the public names. It is not for users, and may change.

It is split by purpose, so that a command loads only the libraries that it needs.
"""
