"""Settings for objects, the search, the SVM and the map."""
