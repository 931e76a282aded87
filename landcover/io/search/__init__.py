"""Finding scenes through a STAC API.

`services.py` says where to ask, and `client.py` asks. `place.py` holds the study area in longitude
and latitude. `records.py` makes each item fit to be stored, and `selection.py` chooses among them.
`empty.py` explains a search that finds nothing.
"""
