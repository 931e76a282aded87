"""Reading labelled places, and laying them on a grid."""
