"""Where compiled kernels are kept, and word that they are being compiled."""


def choose_cache_folder() -> None:
    pass
