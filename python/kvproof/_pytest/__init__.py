"""`pytest --kvproof`, whose options are in pytest_kvproof.py."""
