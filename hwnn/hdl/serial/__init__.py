"""The multiply-accumulate core.

`plan` settles everything about a core as plain data, from which `costs` states its size and
`core` builds it.
"""
