"""The part of interfaces.py that QGIS runs. It writes the seconds of each job to times.json."""

import json
import shutil
import time

import processing
from plugin_session import HERE, install


def parameters_of(options, words):
    """Turn the arguments and options of a command into the parameters of its algorithm."""
    arguments = (option.name for option in options if not option.flags)
    names = {flag: option.name for option in options for flag in option.flags}
    parameters = {}
    words = iter(words)
    for word in words:
        if word in names:
            parameters[names[word]] = next(words)
        else:
            parameters[next(arguments)] = word
    return parameters


def check_jobs():
    install()
    from landcover_qgis import installation
    from landcover_qgis.catalogue import CATALOGUE
    from landcover_qgis.parameters import Command

    installation.find(lambda: False)  # The plugin checks the program once, which is not timed.
    times = {}
    for job, (name, *words) in json.loads((HERE / "commands.json").read_text()).items():
        if name not in CATALOGUE:
            continue
        parameters = parameters_of(Command(name).options, words)
        (HERE / "outputs").mkdir()
        start = time.perf_counter()
        processing.run(f"landcover:{name}", parameters)
        times[job] = time.perf_counter() - start
        shutil.rmtree(HERE / "outputs")
    (HERE / "times.json").write_text(json.dumps(times))
