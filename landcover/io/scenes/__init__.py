"""Finding a scene's files, naming its bands, masking its cloud and reading its pixels."""
