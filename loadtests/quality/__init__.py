"""Whether answers about labelled data are right, and whether their confidence tells."""
