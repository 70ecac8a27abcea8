"""The report, and the folder of tables and figures that `circpymc analyze` writes."""
