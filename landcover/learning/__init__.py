"""Balancing, folds, feature selection and the SVM, on arrays."""
