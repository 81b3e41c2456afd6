"""The steps of each job. The DAGs and the command line call the same ones."""
