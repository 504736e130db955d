"""In and out: other programs' results, tables and reports of runs, and bundles for another installation."""
