"""The vector API. Start at `collection`; `store` holds several collections in one folder.

Every call begins at `commits`, which gives the `view` of the latest commit. `segments` is what a view is made of,
`search` answers queries on it, and `write` changes it.
"""
